import pytest

from lab import cluster
from lab.install import installed_on_loopback
from tests.cluster.world import World


@pytest.fixture(scope="package")
def installation():
    with cluster.temporary_lab(with_nodes=False) as lab, installed_on_loopback(lab, poll_seconds=0.3) as parts:
        yield lab, *parts


@pytest.fixture
def world(installation, request):
    made = World(*installation, request.node.name)
    yield made
    made.close()
    for part in installation[1:]:
        print(part.log.read_text()[-3000:])  # shown when the test has failed

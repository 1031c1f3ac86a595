import pytest

from lab import cluster
from lab.install import installed_on_loopback
from tests.cluster.conftest import world  # noqa: F401
from tests.operations.proxy import Proxy


@pytest.fixture(scope="package")
def installation():
    with cluster.temporary_lab(with_nodes=False) as lab, installed_on_loopback(lab, poll_seconds=0.3) as parts:
        yield lab, *parts


@pytest.fixture
def proxy(world):  # noqa: F811
    """The controller talks to the API server through it."""
    made, controller = Proxy(world.lab), world.controller
    controller.stop()
    controller.server = made.url
    controller.start()
    yield made
    controller.stop()
    made.close()
    controller.server = world.lab.layout.host_url
    controller.start()

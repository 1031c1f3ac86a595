import pytest

from lab.cluster import why_no_nodes


@pytest.fixture(scope="session", autouse=True)
def _needs_nodes():
    if reason := why_no_nodes():
        pytest.skip(f"{reason}, so only the control plane is tested, on recorded logs")

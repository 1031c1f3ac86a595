import numpy as np
import pytest

from elbowroom.analysis.interference.usage import Series, UsageMetric
from tests.builders import START, node_evidence


@pytest.mark.parametrize(
    ("cores", "rates"), [(lambda time: 0.1 * (time < 10), [30, 0]), (0.1, [10, 10]), (0, [10, 10])]
)
def test_bytes_between_two_distant_readings_came_when_the_pod_was_working(cores, rates):
    nodes = node_evidence(0.5, {"spark/copier": cores})
    nodes.usage.users["spark/copier"][UsageMetric.RECEIVED] = Series([START, START + 30], [0, 300])
    began = START + np.array([0, 20])
    assert nodes.window_usage(began, began + 10).others(UsageMetric.RECEIVED) == pytest.approx(rates, abs=1)

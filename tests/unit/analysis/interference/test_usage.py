import pytest

from elbowroom.analysis.interference.usage import PeriodUsage, Series, UsageMetric
from tests.builders import START, node_evidence


@pytest.mark.parametrize(
    ("cores", "rates"), [(lambda time: 0.1 * (time < 10), [30, 0]), (0.1, [10, 10]), (0, [10, 10])]
)
def test_bytes_between_two_distant_readings_came_when_the_pod_was_working(cores, rates):
    nodes = node_evidence(0.5, {"spark/copier": cores})
    nodes.usage.users["spark/copier"][UsageMetric.RECEIVED] = Series([START, START + 30], [0, 300])
    periods = (PeriodUsage(nodes, began, began + 10) for began in (START, START + 20))
    assert [period.use(UsageMetric.RECEIVED, "spark/copier") for period in periods] == pytest.approx(rates, abs=1)

import pytest

from elbowroom.analysis.interference.usage import UsageMetric
from elbowroom.api.profile import JobHistory
from elbowroom.prediction.history import record_run
from elbowroom.prediction.summary import measured_disk_rate
from tests import builders
from tests.unit.prediction.builders import MIB, history_of, reduce, run_of, scan


def test_demand_is_per_running_task():
    run = run_of(scan(4, seconds=4), reduce(4, partitions=4, seconds_per_unit=4))
    run.executors[0].peak_heap_bytes = 900 * MIB
    demand = history_of(run).demand
    assert (demand.cpu_cores, demand.memory_bytes) == (0.5, 900 * MIB)
    assert demand.disk_bytes_per_second == pytest.approx(4 * 64 * MIB / 32, rel=1e-4)
    assert demand.network_bytes_per_second == pytest.approx(4 * 128 * MIB / 32, rel=1e-4)


def test_the_disk_demand_is_what_the_kubelet_measured_while_tasks_ran():
    start_up_and_scan = {("spark/exec-1", UsageMetric.DISK): lambda time: 200e6 if time < 20 else 30e6}
    nodes = {"1": builders.node_evidence(1, meters=start_up_and_scan, seconds=60)}
    # Two slots run for 100 s, and the kubelet's readings cover the first 30 s of that.
    run = builders.run(2 * builders.tasks([0.9] * 100, start=builders.START + 20))
    rate = measured_disk_rate(run, nodes)
    history = record_run(JobHistory(), run, input_size=None, contended=False, disk_rate=rate)
    assert history.demand.disk_bytes_per_second == pytest.approx(15e6)
    assert measured_disk_rate(run, {"1": builders.node_evidence(1)}) == 0


def test_python_workers_count_as_cpu():
    assert history_of(run_of(scan(4, operators=("PythonRDD",)))).demand.cpu_cores == 1

import pytest

from tests.unit.prediction.builders import MIB, history_of, reduce, run_of, scan


def test_demand_is_per_running_task():
    run = run_of(scan(4, seconds=4), reduce(4, partitions=4, seconds_per_unit=4))
    run.executors[0].peak_heap_bytes = 900 * MIB
    demand = history_of(run).demand
    assert (demand.cpu_cores, demand.memory_bytes) == (0.5, 900 * MIB)
    assert demand.disk_bytes_per_second == pytest.approx(4 * 64 * MIB / 32, rel=1e-4)
    assert demand.network_bytes_per_second == pytest.approx(4 * 128 * MIB / 32, rel=1e-4)


def test_python_workers_count_as_cpu():
    assert history_of(run_of(scan(4, operators=("PythonRDD",)))).demand.cpu_cores == 1

import pytest

from elbowroom.analysis.failures.incident import pod_memory
from elbowroom.api.conf.parameters import Parameter, configuration_of
from elbowroom.api.conf.properties import sizing_of
from elbowroom.errors import InputError
from elbowroom.units import MIB

SHARED, EXECUTORS, DRIVERS = (f"spark.{part}.memoryOverheadFactor" for part in ("kubernetes", "executor", "driver"))
HEAPS = {"spark.executor.memory": "8000m", "spark.driver.memory": "8000m"}


@pytest.mark.parametrize(
    ("factors", "executor", "driver"),
    [
        ({}, 800, 800),
        ({SHARED: "0.25"}, 2000, 2000),
        ({SHARED: "0.25", EXECUTORS: " 0.5 "}, 4000, 2000),
        ({DRIVERS: "0.5"}, 800, 4000),
        ({SHARED: "0"}, 384, 384),
    ],
)
def test_tuning_sizing_and_failures_agree_on_the_overhead(factors, executor, driver):
    settings = HEAPS | factors

    configuration = configuration_of(settings, runs_on_jvm=True)

    assert (configuration[Parameter.OVERHEAD], configuration[Parameter.DRIVER_OVERHEAD]) == (executor, driver)
    assert sizing_of(settings, runs_on_jvm=True).memory_request == (8000 + executor) * MIB
    assert [pod_memory(settings, role)[1] / MIB for role in ("executor", "driver")] == [executor, driver]


@pytest.mark.parametrize("read", [configuration_of, sizing_of])
@pytest.mark.parametrize("name", [SHARED, EXECUTORS])
@pytest.mark.parametrize("factor", ["", "10%", "0,1"])
def test_a_factor_that_spark_would_refuse_is_named(read, name, factor):
    with pytest.raises(InputError, match=f"^{name}: "):
        read({name: factor}, runs_on_jvm=True)

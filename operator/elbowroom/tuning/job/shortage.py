"""Which memory a run lacked."""

from elbowroom.analysis.failures.losses import losses_of
from elbowroom.analysis.failures.mishaps import Kind
from elbowroom.analysis.failures.pods import PodStory
from elbowroom.analysis.failures.telling import Incident
from elbowroom.analysis.rules.knobs import has, sql_setup
from elbowroom.api.conf.parameters import Configuration, Parameter
from elbowroom.api.tuning import MemoryShortage
from elbowroom.spark.run import Run
from elbowroom.tuning.job.sketch import COALESCED_SIZE
from elbowroom.units import MIB

_OUTSIDE_THE_HEAP = (Kind.OOM_KILL, Kind.DIRECT_MEMORY, Kind.PYTHON_MEMORY, Kind.PYTHON_CRASH)
_TELLING_SHARE = 0.02  # Of a task's heap. Shuffle data is compressed, and takes many times as much as objects.


def shortage_of(
    incident: Incident | None, run: Run | None, pods: PodStory, setting: Configuration
) -> MemoryShortage | None:
    """`incident` is what ended the run. Without one, it may have survived executors that ran out."""
    if not incident:
        kinds = {loss.mishap.kind for loss in losses_of(run, pods)}
        return (
            MemoryShortage.HEAP if Kind.HEAP in kinds else MemoryShortage.OVERHEAD if Kind.OOM_KILL in kinds else None
        )
    kind, on_executor = incident.mishap.kind, any(name != "driver" for name in incident.executors)
    if kind is Kind.PYTHON_MEMORY and on_executor and run and "spark.executor.pyspark.memory" in run.settings:
        return None  # The worker reached that limit, which no overhead lifts.
    if kind in _OUTSIDE_THE_HEAP:
        return MemoryShortage.OVERHEAD if on_executor else MemoryShortage.DRIVER_OVERHEAD
    if kind is Kind.BROADCAST and setting[Parameter.BROADCAST]:
        return MemoryShortage.BROADCAST
    if kind is Kind.HEAP and on_executor:
        is_coarse = run and any(_has_large_partitions(run, stage, setting) for stage in incident.stages[:1])
        return MemoryShortage.PARTITIONS if is_coarse else MemoryShortage.HEAP
    return MemoryShortage.DRIVER_HEAP if kind in (Kind.HEAP, Kind.BROADCAST, Kind.RESULT_LOST) else None


def _has_large_partitions(run: Run, number: int, setting: Configuration) -> bool:
    """Where most tasks succeeded, the rest have a large key, which more partitions do not split."""
    stage = next((one for one in run.stages if one.id == number), None)
    if not (stage and has(stage, "ShuffledRowRDD") and stage.task_count == setting[Parameter.PARTITIONS]):
        return False
    if 2 * len({task.index for task in run.tasks if task.stage == number and task.succeeded}) >= stage.task_count:
        return False
    # A stage's parents have new ids where adaptive execution ran them as jobs of their own.
    feeding = {one.id for one in run.stages if one.query == stage.query and one.id < number}
    written = {(task.stage, task.index): task.shuffle_write_bytes for task in run.tasks if task.stage in feeding}
    each = sum(written.values()) / MIB / stage.task_count
    would_coalesce = sql_setup(run, stage).is_adaptive and each < 2 * COALESCED_SIZE
    return not would_coalesce and each > _TELLING_SHARE * setting[Parameter.MEMORY] / setting[Parameter.CORES]

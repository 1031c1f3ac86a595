"""The eviction safety rule: Spark must recover from an executor's loss with the same output and outcome.

Spark reruns only the tasks and map output that were lost. That is harmless only if no other task has consumed them,
because a rerun need not partition its rows as before (SPARK-38160). Decommissioning is ignored here, because its
block migration may not finish.
"""

from elbowroom.api.reasons import MoveReason
from elbowroom.spark.driver_state import DriverState, StageKind, StageState
from elbowroom.spark.run import Executor

Refusal = tuple[MoveReason, str]  # Why an executor is not moved, as a reason and a message.


def eviction_hazard(driver: DriverState, executor: Executor, *, despite_cached_blocks: bool = False) -> Refusal | None:
    """What could go wrong if the executor were lost in this state, or None if it is safe to evict."""
    if executor.cached_blocks and not despite_cached_blocks:
        return MoveReason.CACHED_BLOCKS, "it holds cached blocks, which could be a local checkpoint"
    for stage in driver.active_stages:
        if refusal := _task_hazard(driver, stage):
            return refusal
    return _shuffle_hazard(driver, executor)


def _task_hazard(driver: DriverState, stage: StageState) -> Refusal | None:
    """The hazard of rerunning a task. Every active stage counts, since any task may land on the executor."""
    if stage.may_be_barrier:
        return MoveReason.BARRIER_STAGE, f"stage {stage.id} runs all its tasks at once, so it may be a barrier stage"
    if stage.kind is StageKind.UNKNOWN:
        message = f"stage {stage.id} may write to an external system, so a rerun would write twice"
        return MoveReason.SIDE_EFFECTS, message
    if stage.kind is StageKind.FILE_WRITE and not driver.resilience.can_retry_commit:
        message = f"stage {stage.id} writes files, and its Spark version or committer cannot retry a commit safely"
        return MoveReason.OUTPUT_COMMIT, message
    return None


def _shuffle_hazard(driver: DriverState, executor: Executor) -> Refusal | None:
    """The hazard of recomputing shuffle output that the executor may hold."""
    resilience = driver.resilience
    # A remote shuffle service can fall back to local files. Only those are ever read locally.
    if resilience.has_remote_shuffle and not any(stage.has_read_local_shuffle for stage in driver.stages):
        return None
    may_hold_migrated = resilience.migrates_shuffle and any(other.removed for other in driver.executors)
    if not (executor.shuffle_write_bytes or may_hold_migrated):
        return None
    if not driver.has_every_stage:
        return MoveReason.SHUFFLE_OUTPUT_IN_USE, "it may hold shuffle output of stages that the driver no longer lists"
    since = 0 if may_hold_migrated else executor.added or 0
    finished = [stage for stage in driver.stages if stage.ended is not None and stage.ended >= since]
    if not (held := [stage for stage in finished if stage.kind is StageKind.MAP]):
        return None
    if barrier := next((stage for stage in held if stage.may_be_barrier), None):
        return MoveReason.BARRIER_STAGE, f"it may hold output of stage {barrier.id}, which may be a barrier stage"
    readers = [stage for stage in (*driver.active_stages, *finished) if stage.reads_shuffle]
    # A result stage whose job has ended is never partly rerun, unless it left cached blocks.
    is_cached = any(other.cached_blocks for other in driver.executors)
    exposed = [stage for stage in readers if stage.is_in_active_job or stage.kind is StageKind.MAP or is_cached]
    if exposed and not _rolls_back(driver, held, readers):
        message = f"it may hold shuffle output that stage {exposed[0].id} reads, and recomputing that could lose rows"
        return MoveReason.SHUFFLE_OUTPUT_IN_USE, message
    return None


def _rolls_back(driver: DriverState, held: list[StageState], readers: list[StageState]) -> bool:
    """Whether Spark would rerun every reader whole if the recomputed output differed.

    Only SQL exchanges have checksums, only one job is sure to be rolled back, and a result stage aborts instead.
    """
    return (
        driver.resilience.rolls_back_on_checksum_mismatch
        and len(driver.active_stages) == 1
        and all(stage.is_query_stage for stage in (*held, *readers))
        and all(stage.is_in_active_job for stage in readers)
    )

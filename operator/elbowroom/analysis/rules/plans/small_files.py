"""Reading or writing many small files."""

import math
from collections import deque
from collections.abc import Iterator

from elbowroom.analysis.breakdown.work import Part
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.rules.plans.file_sets import FileSet, file_sets
from elbowroom.analysis.rules.plans.waste import Removal, Tasks, Waste
from elbowroom.analysis.rules.words import duration, size
from elbowroom.spark.run import Stage
from elbowroom.units import MIB

_SMALL_BYTES = 3 * MIB
_GOOD_BYTES = 128 * MIB
_LEAST_SHARE = 0.3  # Of the stage's time. Below it the stage is busy with its rows, and the bounds are too loose.
_BYTES_PER_SECOND = 20 * MIB  # From or to large files, on one core.

# The most that is put down to one file.
_READ_CPU_SECONDS = 0.02
_WRITE_CPU_SECONDS = 0.04
_WAIT_SECONDS = 0.3  # A few requests to an object store, or handing a task to a Python worker.
_LISTING_SECONDS = 0.00025  # On the driver, where Spark does not time it.


def small_files(tasks: Tasks) -> Iterator[Waste]:
    preludes = deque(stage for stage in tasks.work.stages if stage.listed_paths or _may_infer_schema(stage))
    for found in file_sets(tasks):
        if 0 < found.size < found.files * _SMALL_BYTES:
            yield _written(tasks, found) if found.is_written else _read(tasks, found, preludes)


def _read(tasks: Tasks, found: FileSet, preludes: deque[Stage]) -> Waste:
    began = float(tasks.work.launched[tasks.of(found.stages)].min())
    own = []
    while found.query and preludes and (preludes[0].completed or 0) <= began:
        if _prepares(tasks, stage := preludes.popleft(), found):
            own.append(stage)
    listings = [stage for stage in own if stage.listed_paths]
    removals = [_overhead(tasks, found, found.stages)]
    removals += [_overhead(tasks, found, (stage.id,)) for stage in own if not stage.listed_paths]
    removals += [(rows := tasks.of([stage.id for stage in listings]), tasks.seconds[rows])]
    listing = sum((one.completed or 0) - (one.submitted or 0) for one in listings)
    listed = f", after {duration(listing)} of listing them" if listings else ""
    inferred = ", and once more to infer their schema" if len(own) > len(listings) else ""
    pauses = [(began - found.driver_seconds, began)]
    if found.query and not listings:
        listed_by = min([found.query.started, *(stage.submitted or began for stage in own)])
        pauses.append((listed_by - found.files * _LISTING_SECONDS, listed_by))
    count = math.ceil(found.size / _GOOD_BYTES)
    also = " Give the reader a schema." * bool(inferred) + " Partition by fewer or coarser columns." * bool(listings)
    also += " Until then, spark.read packs many files into each task." * (not found.query)
    return Waste(
        reason=Reason.SMALL_FILES,
        kind="scan",
        stages=[*found.stages, *(stage.id for stage in own)],
        removals=removals,
        pauses=pauses,
        evidence=f"Stage {found.stages[0]} read {_counted(found, 'from')}{inferred}{listed}",
        advice=f"Compact them into {_few(count)}: rewrite them once with repartition({count}), and have the job that "
        f"writes them do the same.{also}",
        subject=found.place,
    )


def _written(tasks: Tasks, found: FileSet) -> Waste:
    rows = tasks.of(found.stages)
    ended, count = float(tasks.work.finished[rows].max()), math.ceil(found.size / _GOOD_BYTES)
    commit = f", and the driver took {duration(found.driver_seconds)} to commit them" * (found.driver_seconds >= 0.5)
    if found.files > 1.5 * len(rows):
        advice = (
            f"Each task wrote about {found.files / len(rows):,.0f} files. Call repartition on the partitionBy columns "
            "before the write, or partition by fewer or coarser columns; check maxRecordsPerFile too."
        )
    else:
        advice = f"Each task wrote one file. Call repartition({count}) or coalesce({count}) just before the write."
    return Waste(
        reason=Reason.SMALL_FILES,
        kind="write",
        stages=list(found.stages),
        removals=[_overhead(tasks, found, found.stages)],
        pauses=[(ended, ended + found.driver_seconds)],
        evidence=f"Stage {found.stages[0]} wrote {_counted(found, 'to')}{commit}",
        advice=advice,
        subject=found.place,
    )


def _overhead(tasks: Tasks, found: FileSet, stages: tuple[int, ...]) -> Removal:
    """The tasks' time beyond what their bytes need, as far as so many files can explain it."""
    rows = tasks.of(stages)
    took = float(tasks.steady[rows].sum())
    waits = tasks.spent(rows, Part.OUTPUT if found.is_written else Part.INPUT, Part.UNEXPLAINED)
    waits += min(tasks.spent(rows, Part.OTHER_PROCESS), len(rows) * _WAIT_SECONDS)
    most = found.files * (_WRITE_CPU_SECONDS if found.is_written else _READ_CPU_SECONDS)
    most += min(waits, found.files * _WAIT_SECONDS) + tasks.spent(rows, Part.LAUNCH)
    seconds = min(took - found.size / _BYTES_PER_SECOND, most)
    return tasks.spread(rows, seconds if seconds >= _LEAST_SHARE * took else 0)


def _may_infer_schema(stage: Stage) -> bool:
    return stage.name.startswith(("json at", "csv at", "load at")) and "FileScanRDD" in stage.operators


def _prepares(tasks: Tasks, stage: Stage, found: FileSet) -> bool:
    """Whether this earlier stage could have been about the same files."""
    if not stage.completed:
        return False
    if stage.listed_paths:
        return stage.listed_paths <= found.files
    return math.isclose(tasks.metric(tasks.of([stage.id]), "input_bytes").sum(), found.size, rel_tol=0.1)


def _counted(found: FileSet, preposition: str) -> str:
    place = f" {preposition} {found.place}" if found.place else ""
    return f"{found.files:,} files that average {size(found.size / found.files)}{place}"


def _few(count: int) -> str:
    return "one file" if count == 1 else f"{count:,} files of about {size(_GOOD_BYTES)}"

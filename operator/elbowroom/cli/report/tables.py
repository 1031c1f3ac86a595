"""The report's reference tables: each stage's data and task times, each executor's memory, and the settings."""

import re

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Indices
from elbowroom.analysis.comparison.settings import HIDDEN, displayed_value
from elbowroom.analysis.spark_conf import settings_in_code
from elbowroom.analysis.tasks import TaskTable
from elbowroom.spark.redaction.secrets import Secrets
from elbowroom.spark.run import Executor, Run

_MAX_EXECUTORS = 50
_SIZES = ("input_bytes", "shuffle_read_bytes", "shuffle_write_bytes", "output_bytes", "disk_spill_bytes")
_MAX_SETTINGS = 300
# A job's own properties may be private, even if they are numbers.
_SPARKS_OWN = re.compile(
    r"spark\.(?:(?:sql|executor|driver|dynamicAllocation|shuffle|memory|default|task|reducer|network|rpc|locality|io"
    r"|scheduler|storage|decommission|kubernetes|python|eventLog)\.|speculation|serializer|kryo|master$)"
)


class StageData(Struct, frozen=True):
    sizes: list[float]  # Input, shuffle read, shuffle write, output and spill.
    quantiles: list[float]  # Of its tasks' durations: the minimum, the quartiles and the maximum.


class ExecutorRow(Struct, frozen=True):
    executor: Executor
    tasks: int
    task_seconds: float
    gc_seconds: float
    spilled_bytes: float


def stage_data(table: TaskTable, rows: Indices) -> StageData:
    sizes = [float(table.column(name)[rows].sum()) for name in _SIZES]
    return StageData(sizes, np.quantile(table.seconds[rows], [0, 0.25, 0.5, 0.75, 1]).tolist())


def executor_rows(table: TaskTable) -> list[ExecutorRow]:
    """The executors that ran tasks, those with the fullest heaps first."""
    known = {executor.id: executor for executor in table.run.executors}
    columns = None, table.seconds, table.column("gc_seconds"), table.column("disk_spill_bytes")
    totals = (np.bincount(table.executor, column).tolist() for column in columns)
    rows = [
        ExecutorRow(known.get(name) or Executor(id=name), *own)
        for name, *own in zip(table.executor_ids, *totals, strict=True)
    ]
    return sorted(rows, key=lambda row: (-row.executor.peak_heap_bytes, -row.task_seconds))[:_MAX_EXECUTORS]


def setting_rows(run: Run, secrets: Secrets) -> list[tuple[str, str, str]]:
    """Each harmless setting's name, its value, and a value that the code gave it instead."""
    in_code = settings_in_code(run)
    rows = []
    for name in sorted(filter(_SPARKS_OWN.match, {*run.settings, *in_code})):
        values = [displayed_value(name, settings.get(name), secrets) or "" for settings in (run.settings, in_code)]
        if any(values) and HIDDEN not in values:
            rows.append((name, values[0], values[1]))
    return rows[:_MAX_SETTINGS]

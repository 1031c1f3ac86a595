"""The setting that a run really had, by its log."""

import re

from elbowroom.analysis.breakdown.slots import most_slots
from elbowroom.analysis.breakdown.work import Work
from elbowroom.analysis.interference.task_features import runs_other_process
from elbowroom.api.conf.asked import READ_SETTINGS, Asked, initial_heap_in, pinned_by
from elbowroom.api.conf.program import program_in
from elbowroom.api.conf.setting import SPARK_NAMES, Knob, Setting
from elbowroom.api.conf.settings import cores_per_task, is_on
from elbowroom.spark.records import Run

_OF_EXECUTORS = frozenset({Knob.EXECUTORS, Knob.CORES, Knob.MEMORY, Knob.OVERHEAD})


def asked_in(run: Run, work: Work | None) -> Asked:
    """For a run with no manifest. What its log does not state is taken from its executors."""
    settings = {name: value for name, value in run.settings.items() if name in READ_SETTINGS}
    unset = frozenset(knob for knob, name in SPARK_NAMES.items() if name not in settings)
    cores = max([1, *(one.cores for one in run.executors)])
    if is_local := _is_local(run):
        settings[SPARK_NAMES[Knob.MEMORY]] = settings.get(SPARK_NAMES[Knob.DRIVER_MEMORY], "1g")
        settings |= {SPARK_NAMES[Knob.EXECUTORS]: "1", SPARK_NAMES[Knob.CORES]: str(cores)}
    settings.setdefault(SPARK_NAMES[Knob.CORES], str(cores))
    if work and not is_on(run.settings, "spark.dynamicAllocation.enabled"):
        executors = max(most_slots(work) * cores_per_task(run.settings) // cores, 1)
        settings.setdefault(SPARK_NAMES[Knob.EXECUTORS], str(executors))
    has_workers = any(runs_other_process(one.operators) for one in run.stages)
    kind = run.settings.get("spark.kubernetes.resource.type")
    if not kind:  # Only Kubernetes gives other languages more.
        settings.setdefault("spark.kubernetes.memoryOverheadFactor", "0.1")
    pinned = _OF_EXECUTORS if is_local else pinned_by(run.settings)
    runs_on_jvm = kind == "java" if kind else not has_workers
    return Asked(
        settings=settings,
        untuned=settings,
        authored=settings,
        unset=unset,
        pinned=pinned,
        runs_on_jvm=runs_on_jvm,
        program=program_in(run.command),
        initial_heap=initial_heap_in(run.settings),
    )


def setting_in(run: Run, asked: Asked) -> Setting:
    """Code and a Spark's own defaults file may overrule the manifest. Raises InputError."""
    stated = {} if _is_local(run) else {name: run.settings[name] for name in READ_SETTINGS & run.settings.keys()}
    for query in run.queries:
        stated |= {name: query.settings[name] for name in READ_SETTINGS & query.settings.keys()}
    return asked.setting_in(asked.settings | stated)


def _is_local(run: Run) -> bool:
    return bool(re.fullmatch(r"local(\[.*)?", run.settings.get("spark.master", "")))

"""The setting that a run really had, by its log."""

import re

from elbowroom.analysis.breakdown.slots import most_slots
from elbowroom.analysis.breakdown.work import Work
from elbowroom.analysis.interference.task_features import runs_other_process
from elbowroom.api.conf.parameters import (
    PROPERTY_NAMES,
    TUNING_PROPERTIES,
    Configuration,
    ManifestConf,
    Parameter,
    initial_heap_in,
    pinned_parameters,
)
from elbowroom.api.conf.properties import cores_per_task, is_enabled
from elbowroom.spark.identity import program_of_command
from elbowroom.spark.run import Run

_OF_EXECUTORS = frozenset({Parameter.EXECUTORS, Parameter.CORES, Parameter.MEMORY, Parameter.OVERHEAD})


def asked_in(run: Run, work: Work | None) -> ManifestConf:
    """For a run with no manifest. What its log does not state is taken from its executors."""
    settings = {name: value for name, value in run.settings.items() if name in TUNING_PROPERTIES}
    unset = frozenset(knob for knob, name in PROPERTY_NAMES.items() if name not in settings)
    cores = max([1, *(one.cores for one in run.executors)])
    if is_local := _is_local(run):
        settings[PROPERTY_NAMES[Parameter.MEMORY]] = settings.get(PROPERTY_NAMES[Parameter.DRIVER_MEMORY], "1g")
        settings |= {PROPERTY_NAMES[Parameter.EXECUTORS]: "1", PROPERTY_NAMES[Parameter.CORES]: str(cores)}
    settings.setdefault(PROPERTY_NAMES[Parameter.CORES], str(cores))
    if work and not is_enabled(run.settings, "spark.dynamicAllocation.enabled"):
        executors = max(most_slots(work) * cores_per_task(run.settings) // cores, 1)
        settings.setdefault(PROPERTY_NAMES[Parameter.EXECUTORS], str(executors))
    has_workers = any(runs_other_process(one.operators) for one in run.stages)
    kind = run.settings.get("spark.kubernetes.resource.type")
    if not kind:  # Only Kubernetes gives other languages more.
        settings.setdefault("spark.kubernetes.memoryOverheadFactor", "0.1")
    pinned = _OF_EXECUTORS if is_local else pinned_parameters(run.settings)
    runs_on_jvm = kind == "java" if kind else not has_workers
    return ManifestConf(
        settings=settings,
        untuned=settings,
        authored=settings,
        unset=unset,
        pinned=pinned,
        runs_on_jvm=runs_on_jvm,
        program=program_of_command(run.command),
        initial_heap=initial_heap_in(run.settings),
    )


def setting_in(run: Run, asked: ManifestConf) -> Configuration:
    """Code and a Spark's own defaults file may overrule the manifest. Raises InputError."""
    stated = {} if _is_local(run) else {name: run.settings[name] for name in TUNING_PROPERTIES & run.settings.keys()}
    for query in run.queries:
        stated |= {name: query.settings[name] for name in TUNING_PROPERTIES & query.settings.keys()}
    return asked.configuration_of(asked.settings | stated)


def _is_local(run: Run) -> bool:
    return bool(re.fullmatch(r"local(\[.*)?", run.settings.get("spark.master", "")))

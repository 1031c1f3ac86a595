"""Decides what caused each spell of low CPU share: a neighbour, the pod's own limit, or nothing that we can name."""

import re
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.diagnose.findings import Reason
from elbowroom.diagnose.starvation import HEALTHY_SHARE, SLOW_FACTOR, Spell, find_spells
from elbowroom.diagnose.surroundings import Crowding, Surroundings, crowding
from elbowroom.spark.records import Run, Stage
from elbowroom.spark.settings import cpu_limit

# Below this, tasks are mostly waiting for something else: even a very crowded node leaves them more.
_LEAST_STARVED_SHARE = 0.12
_OTHER_PROCESS = re.compile(r"python|pandas|arrow|pipe|^rrdd|inr\b|script|gpu", re.IGNORECASE)
_OTHER_SYSTEM = re.compile(r"scan|jdbc|datasource|kafka|write|save|insert|foreach|mappartitions$", re.IGNORECASE)
_OWN_RDDS = re.compile(r"(MapPartitions|ParallelCollection|Shuffled(Row)?|CoGrouped|ZippedPartitions|Union)RDD\d?")


class Slowed(Struct, frozen=True):
    """A spell whose cause is known."""

    spell: Spell
    reason: Reason
    around: Surroundings | None = None
    crowding: Crowding | None = None
    cpu_limit: float | None = None


def find_slowed(run: Run, surroundings: Mapping[str, Surroundings]) -> list[Slowed]:
    """`surroundings` is by executor id, and empty for an event log alone."""
    stages = {stage.id: stage for stage in run.stages}
    cores = {executor.id: executor.cores for executor in run.executors}
    limit = cpu_limit(run.settings)
    judged = (
        _judge(spell, stages.get(spell.stage), cores.get(spell.executor, 1), limit, surroundings.get(spell.executor))
        for spell in find_spells(run.tasks)
    )
    return [slowed for slowed in judged if slowed]


def _judge(
    spell: Spell, stage: Stage | None, cores: int, limit: float | None, around: Surroundings | None
) -> Slowed | None:
    operators = stage.operators if stage else ()
    if not spell.compared and spell.share < _LEAST_STARVED_SHARE:
        return None
    if any(map(_OTHER_PROCESS.search, operators)):
        return None
    limit = around.cpu_limit if around else limit
    ceiling = limit / cores if limit else 1.0
    if ceiling < HEALTHY_SHARE and ceiling / SLOW_FACTOR <= spell.share <= ceiling * 1.2:
        return Slowed(spell, Reason.CPU_LIMIT_THROTTLING, around, cpu_limit=limit)
    if ceiling < spell.usual_share:
        spell = replace(spell, usual_share=ceiling)
        if spell.slowdown < SLOW_FACTOR:
            return None
    if around and around.readings and around.readings[0].time <= spell.ended:
        crowd = crowding(around, spell.began, spell.ended)
        is_crowded = crowd is not None and _crowded_out(spell, crowd, cores)
        return Slowed(spell, Reason.CPU_CONTENTION, around, crowd) if is_crowded else None
    # A live driver does not tell a stage's operators, and any of them could be Python.
    return Slowed(spell, Reason.CPU_CONTENTION, around) if stage and _only_computes(spell, operators) else None


def _crowded_out(spell: Spell, crowd: Crowding, cores: int) -> bool:
    # A pod that uses much more CPU than its tasks report is busy in Python, not starved.
    works_elsewhere = crowd.own_cores > min(spell.share * SLOW_FACTOR + 0.1, 0.8) * cores
    missing_cores = min(cores, crowd.capacity) * (spell.usual_share - spell.share)
    needs_cpu = spell.compared or not spell.does_io
    return crowd.is_full and needs_cpu and not works_elsewhere and crowd.other_cores >= missing_cores / 2


def _only_computes(spell: Spell, operators: tuple[str, ...]) -> bool:
    """With no node to look at, only a stage that waits for nothing unmeasured can show contention."""
    if spell.does_io or any(map(_OTHER_SYSTEM.search, operators)):
        return False
    rdds = [name for name in operators if "RDD" in name]
    return spell.compared or (bool(rdds) and all(map(_OWN_RDDS.fullmatch, rdds)))

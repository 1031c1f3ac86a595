"""The setting that follows a lack of memory."""

import math
from collections.abc import Iterator

from elbowroom.api.conf.setting import MEMORIES, Knob, Setting, grid_of, total_cores
from elbowroom.tuning.job.safety import is_safe_repair
from elbowroom.tuning.job.state import Shortage, Trial, Tuning

_RAISED = {
    Shortage.HEAP: Knob.MEMORY,
    Shortage.OVERHEAD: Knob.OVERHEAD,
    Shortage.DRIVER_HEAP: Knob.DRIVER_MEMORY,
    Shortage.DRIVER_OVERHEAD: Knob.DRIVER_OVERHEAD,
}
_LEAST_OVERHEAD = 1024
_PARTITIONS_GROWTH = 8
_NODE_STEPS = 8


def repaired(tuning: Tuning, short: Trial) -> Setting | None:
    """None where the bounds, or the nodes, leave no way."""
    earlier = [
        one for one in tuning.trials if one.shortage and one.started < short.started and one.setting != short.setting
    ]
    is_repeat = any(_is_alike(one, short) for one in earlier[-2:])
    start = short.setting | {knob: max(short.setting[knob], tuning.written[knob]) for knob in MEMORIES}
    start |= {knob: tuning.written[knob] for knob in tuning.pinned}
    failed = short.model_copy(update={"setting": start})
    for change in _remedies(tuning, failed, is_repeat):
        setting = start | change
        is_new = (
            change.keys().isdisjoint(tuning.pinned) and setting != start and is_safe_repair(tuning, failed, setting)
        )
        if is_new and tuning.aim.allows(grid_of([setting]), tuning.written, tuning.own)[0]:
            return setting
    return None


def _is_alike(one: Trial, other: Trial) -> bool:
    return one.shortage is other.shortage or {one.shortage, other.shortage} == {Shortage.HEAP, Shortage.PARTITIONS}


def _remedies(tuning: Tuning, short: Trial, is_repeat: bool) -> Iterator[Setting]:
    """Best first. After one that was too little, the next is bolder."""
    assert short.shortage
    setting, shortage = short.setting, short.shortage
    if shortage is Shortage.BROADCAST:
        yield {Knob.BROADCAST: 0}
        shortage = Shortage.DRIVER_HEAP
    if shortage is Shortage.PARTITIONS:
        count = _capped(tuning, setting, Knob.PARTITIONS, _PARTITIONS_GROWTH * setting[Knob.PARTITIONS])
        for more_heap in _raised(tuning, setting, Knob.MEMORY, 4) if is_repeat else ():
            yield {Knob.PARTITIONS: count} | more_heap
        yield {Knob.PARTITIONS: count}
        shortage = Shortage.HEAP
    yield from _raised(tuning, setting, _RAISED[shortage], 4 if is_repeat else 2)
    if shortage in (Shortage.HEAP, Shortage.OVERHEAD):  # Fewer tasks at once each have more.
        fewer = max(setting[Knob.CORES] // 2, 1)
        yield {Knob.CORES: fewer, Knob.EXECUTORS: math.ceil(total_cores(setting) / fewer)}


def _raised(tuning: Tuning, setting: Setting, knob: Knob, times: int) -> Iterator[Setting]:
    """And then by less and less, for a node that is too small."""
    wanted = times * setting[knob]
    if knob in (Knob.OVERHEAD, Knob.DRIVER_OVERHEAD):
        heap = setting[Knob.MEMORY if knob is Knob.OVERHEAD else Knob.DRIVER_MEMORY]
        wanted = max(wanted, heap // 4, _LEAST_OVERHEAD)
    wanted = _capped(tuning, setting, knob, wanted)
    for step in range(_NODE_STEPS, 1, -1):
        value = setting[knob] + (wanted - setting[knob]) * step // _NODE_STEPS
        if knob is Knob.MEMORY and Knob.OVERHEAD not in tuning.pinned:  # The JVM's own needs grow with its heap.
            overhead = max(value // 10, tuning.implied_overhead(value))
            yield {knob: value, Knob.OVERHEAD: _capped(tuning, setting, Knob.OVERHEAD, overhead)}
        elif knob is Knob.DRIVER_MEMORY and Knob.DRIVER_OVERHEAD not in tuning.pinned:
            overhead = int(value * (0.1 if tuning.runs_on_jvm else 0.4))  # Spark's default.
            yield {knob: value, Knob.DRIVER_OVERHEAD: _capped(tuning, setting, Knob.DRIVER_OVERHEAD, overhead)}
        yield {knob: value}


def _capped(tuning: Tuning, setting: Setting, knob: Knob, wanted: int) -> int:
    least, most = tuning.aim.range_of(knob, tuning.own)
    return max(min(max(wanted, least), most), setting[knob]) if wanted > setting[knob] else setting[knob]

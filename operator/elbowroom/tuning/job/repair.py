"""The setting that follows a lack of memory."""

import math
from collections.abc import Iterator

from elbowroom.api.conf.parameters import MEMORY_PARAMETERS, Configuration, Parameter, total_cores
from elbowroom.api.tuning import MemoryShortage, Trial, TuningState
from elbowroom.tuning.job.safety import is_safe_repair
from elbowroom.tuning.job.search_space import allowed_range, grid_of, satisfies_bounds

_RAISED = {
    MemoryShortage.HEAP: Parameter.MEMORY,
    MemoryShortage.OVERHEAD: Parameter.OVERHEAD,
    MemoryShortage.DRIVER_HEAP: Parameter.DRIVER_MEMORY,
    MemoryShortage.DRIVER_OVERHEAD: Parameter.DRIVER_OVERHEAD,
}
_LEAST_OVERHEAD = 1024
_PARTITIONS_GROWTH = 8
_NODE_STEPS = 8


def repair_configuration(tuning: TuningState, short: Trial) -> Configuration | None:
    """None where the bounds, or the nodes, leave no way."""
    earlier = [
        one for one in tuning.trials if one.shortage and one.started < short.started and one.setting != short.setting
    ]
    is_repeat = any(_is_alike(one, short) for one in earlier[-2:])
    start = short.setting | {knob: max(short.setting[knob], tuning.written[knob]) for knob in MEMORY_PARAMETERS}
    start |= {knob: tuning.written[knob] for knob in tuning.pinned}
    failed = short.model_copy(update={"setting": start})
    for change in _remedies(tuning, failed, is_repeat):
        setting = start | change
        is_new = (
            change.keys().isdisjoint(tuning.pinned) and setting != start and is_safe_repair(tuning, failed, setting)
        )
        if is_new and satisfies_bounds(tuning.aim, grid_of([setting]), tuning.written, tuning.own)[0]:
            return setting
    return None


def _is_alike(one: Trial, other: Trial) -> bool:
    return one.shortage is other.shortage or {one.shortage, other.shortage} == {
        MemoryShortage.HEAP,
        MemoryShortage.PARTITIONS,
    }


def _remedies(tuning: TuningState, short: Trial, is_repeat: bool) -> Iterator[Configuration]:
    """Best first. After one that was too little, the next is bolder."""
    assert short.shortage
    setting, shortage = short.setting, short.shortage
    if shortage is MemoryShortage.BROADCAST:
        yield {Parameter.BROADCAST: 0}
        shortage = MemoryShortage.DRIVER_HEAP
    if shortage is MemoryShortage.PARTITIONS:
        count = _capped(tuning, setting, Parameter.PARTITIONS, _PARTITIONS_GROWTH * setting[Parameter.PARTITIONS])
        for more_heap in _raised(tuning, setting, Parameter.MEMORY, 4) if is_repeat else ():
            yield {Parameter.PARTITIONS: count} | more_heap
        yield {Parameter.PARTITIONS: count}
        shortage = MemoryShortage.HEAP
    yield from _raised(tuning, setting, _RAISED[shortage], 4 if is_repeat else 2)
    if shortage in (MemoryShortage.HEAP, MemoryShortage.OVERHEAD):  # Fewer tasks at once each have more.
        fewer = max(setting[Parameter.CORES] // 2, 1)
        yield {Parameter.CORES: fewer, Parameter.EXECUTORS: math.ceil(total_cores(setting) / fewer)}


def _raised(tuning: TuningState, setting: Configuration, knob: Parameter, times: int) -> Iterator[Configuration]:
    """And then by less and less, for a node that is too small."""
    wanted = times * setting[knob]
    if knob in (Parameter.OVERHEAD, Parameter.DRIVER_OVERHEAD):
        heap = setting[Parameter.MEMORY if knob is Parameter.OVERHEAD else Parameter.DRIVER_MEMORY]
        wanted = max(wanted, heap // 4, _LEAST_OVERHEAD)
    wanted = _capped(tuning, setting, knob, wanted)
    for step in range(_NODE_STEPS, 1, -1):
        value = setting[knob] + (wanted - setting[knob]) * step // _NODE_STEPS
        if (
            knob is Parameter.MEMORY and Parameter.OVERHEAD not in tuning.pinned
        ):  # The JVM's own needs grow with its heap.
            overhead = max(value // 10, _implied_overhead(tuning, value))
            yield {knob: value, Parameter.OVERHEAD: _capped(tuning, setting, Parameter.OVERHEAD, overhead)}
        elif knob is Parameter.DRIVER_MEMORY and Parameter.DRIVER_OVERHEAD not in tuning.pinned:
            overhead = int(value * (0.1 if tuning.runs_on_jvm else 0.4))  # Spark's default.
            yield {
                knob: value,
                Parameter.DRIVER_OVERHEAD: _capped(tuning, setting, Parameter.DRIVER_OVERHEAD, overhead),
            }
        yield {knob: value}


def _capped(tuning: TuningState, setting: Configuration, knob: Parameter, wanted: int) -> int:
    least, most = allowed_range(tuning.aim, knob, tuning.own)
    return max(min(max(wanted, least), most), setting[knob]) if wanted > setting[knob] else setting[knob]


def _implied_overhead(tuning: TuningState, heap: int) -> int:
    """The overhead that Spark would give an executor with this heap. 0 if the manifest states the overhead."""
    return 0 if tuning.overhead_factor is None else max(int(tuning.overhead_factor * heap), tuning.min_overhead)

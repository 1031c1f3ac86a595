"""Says what is recommended, and why."""

from collections.abc import Sequence

from elbowroom.api.conf.parameters import PROPERTY_NAMES, Configuration, Parameter, format_value, total_cores
from elbowroom.api.tuning import (
    MemoryShortage,
    Recommendation,
    RecommendationEvidence,
    RecommendationStep,
    Trial,
    TuningState,
)
from elbowroom.units import format_duration

SHORTAGES = {
    MemoryShortage.HEAP: "an executor ran out of heap",
    MemoryShortage.OVERHEAD: "an executor ran out of memory outside its heap",
    MemoryShortage.PARTITIONS: "shuffle partitions were too large for the heap",
    MemoryShortage.BROADCAST: "a broadcast was too large for the driver",
    MemoryShortage.DRIVER_HEAP: "the driver ran out of heap",
    MemoryShortage.DRIVER_OVERHEAD: "the driver ran out of memory outside its heap",
}


def message(recommendation: Recommendation, why: str, deadline: float | None, pinned: Sequence[Parameter]) -> str:
    changes = ", ".join(f"{name}={value}" for name, value in recommendation.changes.items())
    gains = recommendation.runtime_change_percent or 0, recommendation.cost_change_percent or 0
    is_trial = recommendation.step is RecommendationStep.EXPLORE or (
        recommendation.step is RecommendationStep.FIRST and min(gains) > -2
    )
    verb = "As a trial, set" if is_trial else "Set"
    sentences = [f"{f'{verb} {changes}' if changes else 'Change nothing'}: {why}."]
    if (seconds := recommendation.seconds) is not None:
        verb = "Verified: it took" if recommendation.evidence is RecommendationEvidence.VERIFIED else "Estimated:"
        runtime, cost = recommendation.runtime_change_percent, recommendation.cost_change_percent
        against = f", which is {runtime:+}% in runtime and {cost:+}% in cost" if runtime is not None else ""
        sentences.append(f"{verb} {format_duration(seconds)}{against}.")
        if deadline and seconds > deadline:
            sentences.append(f"That misses its deadline of {format_duration(deadline)}.")
    elif changes:
        sentences.append(
            "A run has verified it."
            if recommendation.evidence is RecommendationEvidence.VERIFIED
            else "Not yet verified."
        )
    if pinned:
        sentences.append(f"Not tunable here: {', '.join(PROPERTY_NAMES[knob] for knob in pinned)}.")
    return " ".join(sentences)


def of_peaks(trial: Trial) -> str:
    peaks = {"the heap": (trial.peak_heap, Parameter.MEMORY), "the overhead": (trial.peak_overhead, Parameter.OVERHEAD)}
    told = [
        f"{name} peaked at {peak}m of {format_value(knob, trial.setting[knob])}"
        for name, (peak, knob) in peaks.items()
        if peak
    ]
    return " and ".join(told) or "less memory has been enough"


def reasons(tuning: TuningState, best: Configuration, setting: Configuration) -> str:
    """What in the best run speaks for each change from it."""
    assert tuning.sketch
    sketch, trial = tuning.sketch, next(one for one in reversed(tuning.trials) if one.setting == best and one.is_good)
    busy = sum(one.seconds * min(one.tasks * one.company / sketch.slots, 1) for one in sketch.stages) / sketch.seconds
    cores, memory = total_cores(setting) - total_cores(best), setting[Parameter.MEMORY] - best[Parameter.MEMORY]
    threshold = setting[Parameter.BROADCAST] - best[Parameter.BROADCAST]
    found = {
        f"its cores had tasks for about {busy:.0%} of the run": cores < 0,
        "more cores may pay": cores > 0,
        "tasks spilled": memory > 0 and any(one.spill for one in sketch.stages),
        "garbage collection was heavy": memory > 0 and any(one.gc > 0.1 for one in sketch.stages),
        of_peaks(trial.model_copy(update={"peak_overhead": None})): memory < 0,
        "it has more shuffle partitions than it needs": setting[Parameter.PARTITIONS] < best[Parameter.PARTITIONS],
        "smaller tasks may pay": setting[Parameter.PARTITIONS] > best[Parameter.PARTITIONS]
        or setting[Parameter.SPLIT] < best[Parameter.SPLIT],
        "a shuffled join has a side that is small enough to broadcast": threshold > 0,
        "a broadcast may cost more than it saves": threshold < 0,
    }
    return "; ".join(filter(found.get, found)) or "another shape of the same resources may pay"

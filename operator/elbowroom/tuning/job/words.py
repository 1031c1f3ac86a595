"""Says what is recommended, and why."""

from collections.abc import Sequence

from elbowroom.api.conf.setting import SPARK_NAMES, Knob, Setting, as_text, total_cores
from elbowroom.tuning.job.state import Evidence, Recommendation, Shortage, Step, Trial, Tuning
from elbowroom.units import format_duration

SHORTAGES = {
    Shortage.HEAP: "an executor ran out of heap",
    Shortage.OVERHEAD: "an executor ran out of memory outside its heap",
    Shortage.PARTITIONS: "shuffle partitions were too large for the heap",
    Shortage.BROADCAST: "a broadcast was too large for the driver",
    Shortage.DRIVER_HEAP: "the driver ran out of heap",
    Shortage.DRIVER_OVERHEAD: "the driver ran out of memory outside its heap",
}


def message(recommendation: Recommendation, why: str, deadline: float | None, pinned: Sequence[Knob]) -> str:
    changes = ", ".join(f"{name}={value}" for name, value in recommendation.changes.items())
    gains = recommendation.runtime_change_percent or 0, recommendation.cost_change_percent or 0
    is_trial = recommendation.step is Step.EXPLORE or (recommendation.step is Step.FIRST and min(gains) > -2)
    verb = "As a trial, set" if is_trial else "Set"
    sentences = [f"{f'{verb} {changes}' if changes else 'Change nothing'}: {why}."]
    if (seconds := recommendation.seconds) is not None:
        verb = "Verified: it took" if recommendation.evidence is Evidence.VERIFIED else "Estimated:"
        runtime, cost = recommendation.runtime_change_percent, recommendation.cost_change_percent
        against = f", which is {runtime:+}% in runtime and {cost:+}% in cost" if runtime is not None else ""
        sentences.append(f"{verb} {format_duration(seconds)}{against}.")
        if deadline and seconds > deadline:
            sentences.append(f"That misses its deadline of {format_duration(deadline)}.")
    elif changes:
        sentences.append(
            "A run has verified it." if recommendation.evidence is Evidence.VERIFIED else "Not yet verified."
        )
    if pinned:
        sentences.append(f"Not tunable here: {', '.join(SPARK_NAMES[knob] for knob in pinned)}.")
    return " ".join(sentences)


def of_peaks(trial: Trial) -> str:
    peaks = {"the heap": (trial.peak_heap, Knob.MEMORY), "the overhead": (trial.peak_overhead, Knob.OVERHEAD)}
    told = [
        f"{name} peaked at {peak}m of {as_text(knob, trial.setting[knob])}"
        for name, (peak, knob) in peaks.items()
        if peak
    ]
    return " and ".join(told) or "less memory has been enough"


def reasons(tuning: Tuning, best: Setting, setting: Setting) -> str:
    """What in the best run speaks for each change from it."""
    assert tuning.sketch
    sketch, trial = tuning.sketch, next(one for one in reversed(tuning.trials) if one.setting == best and one.is_good)
    busy = sum(one.seconds * min(one.tasks * one.company / sketch.slots, 1) for one in sketch.stages) / sketch.seconds
    cores, memory = total_cores(setting) - total_cores(best), setting[Knob.MEMORY] - best[Knob.MEMORY]
    threshold = setting[Knob.BROADCAST] - best[Knob.BROADCAST]
    found = {
        f"its cores had tasks for about {busy:.0%} of the run": cores < 0,
        "more cores may pay": cores > 0,
        "tasks spilled": memory > 0 and any(one.spill for one in sketch.stages),
        "garbage collection was heavy": memory > 0 and any(one.gc > 0.1 for one in sketch.stages),
        of_peaks(trial.model_copy(update={"peak_overhead": None})): memory < 0,
        "it has more shuffle partitions than it needs": setting[Knob.PARTITIONS] < best[Knob.PARTITIONS],
        "smaller tasks may pay": setting[Knob.PARTITIONS] > best[Knob.PARTITIONS]
        or setting[Knob.SPLIT] < best[Knob.SPLIT],
        "a shuffled join has a side that is small enough to broadcast": threshold > 0,
        "a broadcast may cost more than it saves": threshold < 0,
    }
    return "; ".join(filter(found.get, found)) or "another shape of the same resources may pay"

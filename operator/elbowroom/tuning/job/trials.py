"""Adds a run to a job's tuning, and keeps that bounded."""

import math
from collections.abc import Sequence
from operator import attrgetter

from elbowroom.api.applications.identity import is_same_program
from elbowroom.api.conf.edits import cpu_amounts_in
from elbowroom.api.conf.parameters import Configuration, Parameter
from elbowroom.api.tuning import MAX_STORED_TRIALS, InputSize, Objective, Trial, TrialResult, TuningState
from elbowroom.tuning.job.observation import RunObservation
from elbowroom.tuning.job.recommendation import best_configuration, recommend
from elbowroom.tuning.job.safety import requirements_of
from elbowroom.tuning.job.search import ALLOWED_SLOWDOWN

EXPIRY_SECONDS = 90 * 86400
_MOST_REPEATS = 3
_SHIFT = math.log(1.35)
_LIKE_INPUT = 1.15
_CLEAN = 0.05


def learn(tuning: TuningState | None, seen: RunObservation, aim: Objective, *, is_probe: bool = False) -> TuningState:
    """With a fresh recommendation. Equal to `tuning` if the run is in it already. Raises InputError."""
    after = add_trial(tuning, seen, aim)
    return after if after is tuning else recommend(after, is_probe=is_probe)


def add_trial(tuning: TuningState | None, seen: RunObservation, aim: Objective) -> TuningState:
    """Adds the run, without a recommendation. A run of another program starts a new tuning."""
    if tuning and any(one.id == seen.trial.id for one in tuning.trials):
        return tuning
    if tuning and not is_same_program(tuning.program, seen.manifest_conf.program):
        tuning = None
    written, pinned = _written(tuning, seen)
    recommended = tuning and tuning.recommendation and tuning.recommendation.setting
    is_taken_up = tuning and written in (tuning.written, tuning.best, recommended)
    trials = _judged(tuning.trials if tuning else [], _censored(tuning, seen), written, tuning.best if tuning else None)
    after = TuningState(
        aim=aim,
        written=written,
        own=tuning.own if tuning and is_taken_up else written,
        # Trials that were stored without requirements were stored without a program too, and may be of another.
        own_since=tuning.own_since if tuning and is_taken_up and tuning.requirements else seen.trial.started,
        program=seen.manifest_conf.program or (tuning.program if tuning else None),
        pinned=[knob for knob in Parameter if knob in pinned],
        unset=[knob for knob in Parameter if knob in seen.manifest_conf.unset],
        cpu_amounts=cpu_amounts_in(seen.manifest_conf.untuned),
        overhead_factor=seen.manifest_conf.overhead_factor,
        runs_on_jvm=seen.manifest_conf.runs_on_jvm,
        min_overhead=seen.manifest_conf.min_overhead,
        initial_heap=seen.manifest_conf.initial_heap,
        extra_memory=seen.manifest_conf.extra_memory,
        trials=[seen.trial],
        limits=seen.limits,
    )
    trials = _within_room(_since_shift(trials), [after.own, written, (tuning.best if tuning else None) or written])
    volume = next((one.volume for one in reversed(trials) if one.volume != InputSize()), InputSize())
    after = after.model_copy(update={"trials": trials, "volume": volume})
    if tuning:
        after = after.model_copy(update={"sketch": tuning.sketch, "sketch_volume": tuning.sketch_volume})
    if seen.sketch and seen.trial.is_good and _is_better_sketch(after, seen.trial):
        after = after.model_copy(update={"sketch": seen.sketch, "sketch_volume": seen.trial.volume})
    return after.model_copy(update={"best": best_configuration(after), "requirements": requirements_of(after)})


def _written(tuning: TuningState | None, seen: RunObservation) -> tuple[Configuration, set[Parameter]]:
    """Code that sets what the manifest says shows itself only when overruling us, so that is remembered."""
    setting, pinned = seen.trial.setting, {*seen.manifest_conf.pinned, *seen.overruled}
    if tuning and tuning.written == seen.manifest_conf.untuned_configuration | {
        knob: setting[knob] for knob in tuning.pinned
    }:
        pinned.update(
            knob for knob in tuning.pinned if knob in (Parameter.PARTITIONS, Parameter.SPLIT, Parameter.BROADCAST)
        )
    return seen.manifest_conf.untuned_configuration | {knob: setting[knob] for knob in pinned}, pinned


def _censored(tuning: TuningState | None, seen: RunObservation) -> Trial:
    """A trial that was stopped for taking too long would otherwise be made again and again."""
    times = [one.seconds for one in tuning.trials if one.seconds and one.setting == tuning.best] if tuning else []
    is_trial = tuning and seen.trial.setting not in (tuning.best, tuning.written)
    if is_trial and times and (seen.given_up_after or 0) > ALLOWED_SLOWDOWN * max(times):
        return seen.trial.model_copy(update={"result": TrialResult.FAILED})
    return seen.trial


def _judged(trials: Sequence[Trial], new: Trial, written: Configuration, best: Configuration | None) -> list[Trial]:
    """A job that fails as written, or again once it is back on its best setting, has a fault of its own."""

    def is_unexplained(trial: Trial) -> bool:
        return trial.result is not TrialResult.SUCCEEDED and not trial.shortage

    kept = sorted([*trials, new], key=lambda one: one.started)
    place = kept.index(new)
    follows_failure = place > 0 and is_unexplained(kept[place - 1]) and kept[place - 1].setting != new.setting
    follows_failure = follows_failure and new.setting in (written, best)
    if is_unexplained(new) and new.result is TrialResult.FAILED and (follows_failure or new.setting == written):
        for at in range(place - follows_failure, place + 1):
            kept[at] = kept[at].model_copy(update={"result": TrialResult.EXCUSED})
    return kept


def _since_shift(trials: list[Trial]) -> list[Trial]:
    """Where two runs in a row differ much from an earlier one just like them, the job has changed."""
    last = trials[-1]
    alike = [
        one
        for one in trials
        if one.seconds and one.doubt < _CLEAN and one.setting == last.setting
        if 1 / _LIKE_INPUT < one.volume.ratio_to(last.volume) < _LIKE_INPUT
    ]
    if len(alike) < 3 or alike[-2:] != trials[-2:]:
        return trials
    changes = [math.log((one.seconds or 1) / (alike[-3].seconds or 1)) for one in alike[-2:]]
    has_shifted = min(changes) > _SHIFT or max(changes) < -_SHIFT
    if not has_shifted:
        return trials
    largest = _largest(trials)
    earlier = [one for one in trials[:-2] if one.shortage or one in largest]
    return [one.model_copy(update={"seconds": None}) for one in earlier] + trials[-2:]


def _largest(trials: list[Trial]) -> list[Trial]:
    """The latest of the runs with the highest peaks, the largest input and the widest barrier stage.

    They are kept until they expire, so that a month of small runs does not hide what the month's end needs.
    """
    recent = [one for one in reversed(trials) if one.started >= trials[-1].started - EXPIRY_SECONDS]
    measures = ("peak_heap", "peak_overhead", "barrier_cores", "volume.declared", "volume.records")
    return [max(recent, key=lambda one: attrgetter(measure)(one) or 0) for measure in measures]


def _within_room(trials: list[Trial], precious: Sequence[Configuration]) -> list[Trial]:
    """The latest run of each precious setting stays, however old."""
    kept, largest = list(trials), _largest(trials)

    def later_repeats(trial: Trial) -> int:
        counts = trial.result is not TrialResult.EXCUSED
        later = kept[kept.index(trial) + 1 :]
        return sum(
            one.setting == trial.setting and (not counts or one.result is not TrialResult.EXCUSED) for one in later
        )

    for trial in (one for one in trials[:-2] if one not in largest):
        is_old = trial.started < trials[-1].started - EXPIRY_SECONDS
        if later_repeats(trial) >= (1 if is_old else _MOST_REPEATS) or (is_old and trial.setting not in precious):
            kept.remove(trial)
    while len(kept) > MAX_STORED_TRIALS:
        spare = [one for one in kept[:-2] if one not in largest]
        kept.remove(max(spare, key=lambda one: (later_repeats(one), one.setting not in precious, not one.shortage)))
    return kept


def _is_better_sketch(tuning: TuningState, trial: Trial) -> bool:
    if not tuning.sketch or not any(one.seconds and one.setting == tuning.sketch.setting for one in tuning.trials):
        return True
    return trial.doubt < _CLEAN and best_configuration(tuning) == trial.setting

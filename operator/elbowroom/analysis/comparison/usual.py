"""The finding for a run that took much longer than its job's usual, with what changed."""

from collections.abc import Callable, Iterator, Sequence
from statistics import median

from elbowroom.analysis.comparison.settings import changed_settings, runtime_settings
from elbowroom.analysis.finding import INTERFERENCE, Finding, Reason
from elbowroom.api.profile import JobHistory, RunOutcome, RunRecord, StepSource
from elbowroom.prediction.model import estimate, is_comparable_size
from elbowroom.prediction.summary import short_id, summarize
from elbowroom.spark.run import Run
from elbowroom.text import counted
from elbowroom.units import format_duration, format_size

MIN_SLOWDOWN = 1.5
_CHANGED = 1.25  # An amount has changed from this ratio.
_RECENT_RUNS = 10
_LEAST_SECONDS = 5.0
_LEAST_SHARE = 0.25  # Of the usual time.
_EXPLAINED_SHARE = 1 / 3  # Other findings that cost this much of the excess are its cause: their prices are cautious.
_MOST_CHANGES = 3
_COMPARE = "Run `elbowroom compare` on this run's event log and a usual one's."

Change = tuple[str, str]  # What changed, and the advice for it.


def slower_than_usual(
    run: Run, history: JobHistory, others: Sequence[Finding], input_size: float | None = None
) -> Finding | None:
    """`others` are the run's other findings. Time that they explain is not counted again."""
    if not (earlier := _recent(history, run)):
        return None
    if (now := summarize(run, input_size=input_size)).outcome is not RunOutcome.CLEAN:
        return None
    usual = _Usual(earlier)
    expected, highest = usual.of(lambda one: one.seconds), _slow_but_ordinary(earlier)
    basis, growth = f"usual {format_duration(expected)}", usual.growth(now)
    if history.model and is_comparable_size(history.model, input_size):  # A size that the user stated is no surprise.
        foreseen = estimate(history.model, input_size, usual.cores)
        expected, highest, growth = foreseen.seconds, foreseen.high, 1
        basis = f"{format_duration(expected)} expected for its input"
    if now.seconds < max(MIN_SLOWDOWN * expected, highest):
        return None
    work_for_each_core = max(growth * usual.cores / now.cores, 1)
    for_more_work = usual.of(_stage_seconds) * (work_for_each_core - 1) * (work_for_each_core >= _CHANGED)
    lost = _unexplained(now.seconds - expected, for_more_work, _explained(run, now, others))
    if lost < max(_LEAST_SECONDS, _LEAST_SHARE * expected):
        return None
    causes = [*_in_size(now, usual, growth), *_in_settings(run, history)]
    changes = causes or list(_in_behaviour(now, usual))
    told = "; ".join(text for text, _ in changes[:_MOST_CHANGES]) or "nothing that its history records"
    advice = changes[0][1] if changes else _COMPARE
    if others and not causes:
        likely = max(others, key=lambda one: one.lost_seconds)
        told, advice = f"{told}. It also has {likely.reason}, which may have cost more than its estimate", likely.advice
    return Finding(
        reason=Reason.SLOWER_THAN_USUAL,
        executors=[],
        stages=[],
        lost_seconds=round(lost, 1),
        slowdown=round(now.seconds / expected, 2),
        message=(
            f"the run took {format_duration(now.seconds)}, {now.seconds / expected:.1f}x the {basis} "
            f"({counted(len(earlier), 'earlier run')}). What changed: {told}."
        ),
        advice=advice,
    )


class _Usual:
    def __init__(self, runs: Sequence[RunRecord]) -> None:
        self.runs = runs
        self.cores = round(self.of(lambda one: one.cores))

    def of(self, amount: Callable[[RunRecord], float]) -> float:
        return median(map(amount, self.runs))

    def growth(self, now: RunRecord) -> float:
        """Of the input. Generated or JDBC input has no bytes."""
        size, records = self.of(lambda one: one.input_bytes), self.of(lambda one: one.input_records)
        return now.input_bytes / size if size else now.input_records / records if records else 1


def _recent(history: JobHistory, run: Run) -> list[RunRecord]:
    """Once a change has lasted for a few runs, it is the new usual."""
    since = (history.model and history.model.shifted_at) or 0
    itself = short_id(run), round(run.started, 3)
    return [
        one
        for one in history.runs
        if one.outcome is RunOutcome.CLEAN and one.started >= since and (one.id, one.started) != itself
    ][-_RECENT_RUNS:]


def _slow_but_ordinary(runs: Sequence[RunRecord]) -> float:
    """What the job has taken twice before is not news, as where each Monday's run is the long one."""
    times = sorted(one.seconds for one in runs)
    return _CHANGED * times[-2 if len(times) > 2 else -1]


def _explained(run: Run, now: RunRecord, others: Sequence[Finding]) -> float:
    """The price of interference leaves out a move: the tasks that ran again, and about as much for a cold executor."""
    interference = sum(one.lost_seconds for one in others if one.reason in INTERFERENCE)
    redone = sum(task.finished - task.launched for task in run.tasks if task.output_lost) * now.task_cores / now.cores
    return sum(one.lost_seconds for one in others) + (interference + redone if interference else 0)


def _unexplained(excess: float, for_more_work: float, explained: float) -> float:
    rest = max(excess - for_more_work, 0)
    unexplained = excess - explained
    return unexplained if explained < _EXPLAINED_SHARE * rest else min(excess - rest, unexplained)


def _in_size(now: RunRecord, usual: _Usual, growth: float) -> Iterator[Change]:
    if growth >= _CHANGED:
        size = f"{format_size(now.input_bytes)}B" if now.input_bytes else f"{now.input_records:,} records"
        yield (
            f"it read {growth:.1f}x as much input ({size})",
            "Check that its filters still prune the input. If the growth is meant, give it about "
            f"{round(usual.cores * growth)} cores in all (spec.executor.instances and cores).",
        )
    if usual.cores >= _CHANGED * now.cores:
        yield (
            f"it had {counted(now.cores, 'core')} instead of {usual.cores}",
            f"Give it {usual.cores} cores again (spec.executor.instances and cores), or see why it did not get them.",
        )


def _in_settings(run: Run, history: JobHistory) -> Iterator[Change]:
    for one in changed_settings(history.settings, runtime_settings(run)) if history.settings else ():
        yield str(one), f"Try it with {one.name} {'unset' if one.before is None else f'at {one.before}'} again."


def _in_behaviour(now: RunRecord, usual: _Usual) -> Iterator[Change]:
    excess = now.seconds - usual.of(lambda one: one.seconds)
    if (outside := _outside_seconds(now) - usual.of(_outside_seconds)) > _EXPLAINED_SHARE * excess:
        yield (
            f"it spent {format_duration(outside)} more on the driver alone or waiting for executors",
            "Look for new work on the driver, such as listing files or calling a service, and for pending pods.",
        )
    stages, usual_stages = _repeats(now), round(usual.of(_repeats))
    if stages >= _CHANGED * usual_stages:
        yield f"it ran {counted(stages, 'stage')} instead of {usual_stages}", f"Its code or plan changed. {_COMPARE}"
    shuffled, usually = _shuffled(now), usual.of(_shuffled)
    if shuffled >= max(MIN_SLOWDOWN * usually, 2**20):
        yield (
            f"it shuffled {format_size(shuffled)}B instead of {format_size(usually)}B",
            f"Look for a join that now multiplies rows or is no longer broadcast. {_COMPARE}",
        )
    if now.task_seconds >= _CHANGED * (usual_tasks := usual.of(lambda one: one.task_seconds)) > 0:
        waited = _cpu_share(now) * _CHANGED < usual.of(_cpu_share)
        how = "waiting rather than computing" if waited else "on as much input"
        advice = "Check the stores and services that it calls." if waited else "Check what changed in its code or data."
        yield f"its tasks took {now.task_seconds / usual_tasks:.1f}x as long, {how}", f"{advice} {_COMPARE}"


def _stage_seconds(run: RunRecord) -> float:
    return sum(step.seconds for step in run.steps)


def _outside_seconds(run: RunRecord) -> float:
    return run.seconds - _stage_seconds(run)


def _repeats(run: RunRecord) -> int:
    return sum(step.repeats for step in run.steps)


def _shuffled(run: RunRecord) -> float:
    return sum(step.read * step.repeats for step in run.steps if step.source is StepSource.SHUFFLE)


def _cpu_share(run: RunRecord) -> float:
    return (run.demand and run.demand.cpu_cores) or 0

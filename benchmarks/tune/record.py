"""Records the batches that are missing, in an order in which each has what it needs."""

import argparse
from collections.abc import Callable
from functools import partial

from benchmarks.recording import record_missing
from benchmarks.tune import plan
from benchmarks.tune.choices import advised_defaults, compared_settings, next_tuning, stated_for
from benchmarks.tune.records import RECORDS, Measured
from benchmarks.tune.rig import Rig, running_rig
from elbowroom.api.conf.parameters import Configuration
from elbowroom.api.tuning import RecommendationStep, TuningState


def _random(job: str, first: int, rig: Rig) -> list[Measured]:
    settings = plan.random_settings(job)[first : first + plan.RANDOM_BATCH]
    return [rig.run(job, setting).labelled("random") for setting in settings]


def _tuned(job: str, rig: Rig) -> list[Measured]:
    runs = [rig.run(job, plan.START)]
    tuning: TuningState | None = None
    while len(runs) < plan.TUNED_RUNS:
        tuning = next_tuning(tuning, runs[-1])
        if not tuning.recommendation or tuning.recommendation.step in (
            RecommendationStep.SETTLED,
            RecommendationStep.NONE,
        ):
            break
        runs.append(rig.run(job, tuning.recommendation.setting))
    return runs


def _confirmed(job: str, rig: Rig) -> list[Measured]:
    """A search's best run was partly lucky, so each winner is run afresh, in turns."""
    arms = compared_settings(job)
    return [one for _ in range(plan.REPEATS) for one in _each(job, arms, rig)]


def _each(job: str, arms: dict[str, Configuration], rig: Rig) -> list[Measured]:
    """Arms with the same setting share a run."""
    runs = []
    for setting in {tuple(sorted(one.items())): one for one in arms.values()}.values():
        measured = rig.run(job, setting)
        runs += [measured.labelled(arm) for arm in arms if arms[arm] == setting]
    return runs


def _history(defaults: Configuration, rig: Rig) -> list[Measured]:
    return [rig.run(job, stated_for(job, defaults)) for job in plan.MIX]


def _compared(start: str, rig: Rig) -> list[Measured]:
    """The starting defaults are run again too, beside the others."""
    arms = plan.RIVALS[start] | {"advised": plan.STARTS[start] | advised_defaults(start)}
    stated = {job: {arm: stated_for(job, defaults) for arm, defaults in arms.items()} for job in plan.MIX}
    return [one for job in plan.MIX for one in _each(job, stated[job], rig)]


def batches() -> dict[str, Callable[[Rig], list[Measured]]]:
    found: dict[str, Callable[[Rig], list[Measured]]] = {}
    for job in plan.AIMS:
        for first in range(0, plan.RANDOM_RUNS, plan.RANDOM_BATCH):
            found[f"{job}-random-{first // plan.RANDOM_BATCH + 1}"] = partial(_random, job, first)
        found |= {f"{job}-tuned": partial(_tuned, job), f"{job}-confirmed": partial(_confirmed, job)}
    for start, defaults in plan.STARTS.items():
        found[f"{start}-history"] = partial(_history, defaults)
        found |= {f"{start}-compared-{turn + 1}": partial(_compared, start) for turn in range(plan.MIX_REPEATS[start])}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="only the batches whose names contain one of these")
    only = parser.parse_args().only or [""]
    chosen = {name: record for name, record in batches().items() if any(part in name for part in only)}
    record_missing(RECORDS, chosen, running_rig, lambda rig, record: record(rig))


if __name__ == "__main__":
    main()

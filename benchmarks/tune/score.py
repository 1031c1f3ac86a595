"""Scores tuning and advised defaults by the recorded runs. No figure is the model's own estimate."""

import itertools
import json
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from benchmarks.recording import read_record
from benchmarks.targets import format_targets
from benchmarks.tune import dataset, repairs
from benchmarks.tune.choices import (
    advised_defaults,
    compared_settings,
    configuration_for,
    objective_of,
    random_runs,
    tunings_of,
)
from benchmarks.tune.dataset import RECORDS, Measurement, load_batch
from elbowroom.api.conf.parameters import (
    Configuration,
    Parameter,
    configuration_of,
    format_value,
    to_spark_conf,
    total_cores,
)
from elbowroom.cli.output import print_table

_SHOWN = (Parameter.MEMORY, Parameter.PARTITIONS, Parameter.SPLIT, Parameter.BROADCAST)


def format_configuration(setting: Configuration) -> str:
    rest = (format_value(knob, setting[knob]) for knob in _SHOWN)
    return " ".join([f"{setting[Parameter.EXECUTORS]}x{setting[Parameter.CORES]}", *rest])


def of_arm(runs: Sequence[Measurement], arm: str, job: str) -> list[Measurement]:
    return [one for one in runs if (one.arm, one.job) == (arm, job)]


def score_job(job: str) -> tuple[float, bool]:
    """The gap to the best of the random search, and whether its first eight runs were beaten."""
    aim, tuned, rows = dataset.OBJECTIVES[job], load_batch(f"{job}-tuned"), []
    free, values, late = aim.model_copy(update={"deadline_seconds": None}), {}, {}
    for arm in ("tuned", "random-8", "random-24"):
        runs = of_arm(load_batch(f"{job}-confirmed"), arm, job)
        seconds = median(one.seconds for one in runs)
        values[arm], late[arm] = (
            dataset.objective_value(free, runs[0].setting, seconds),
            seconds > (aim.deadline_seconds or math.inf),
        )
        each = " ".join(f"{one.seconds:.1f}" for one in runs)
        rows.append([arm, format_configuration(runs[0].setting), each, f"{values[arm]:.1f}" + ", late" * late[arm]])
    deadline = f" of {aim.deadline_seconds:g}s" if aim.deadline_seconds else ""
    print(
        f"\n{job}, {aim.goal}{deadline}: from {format_configuration(tuned[0].setting)} at {tuned[0].seconds:.0f}s, in {len(tuned)} runs"
    )
    print_table(["", "SETTING", "SECONDS, RUN AFRESH", "VALUE"], rows)
    ours, theirs = min(map(objective_of, tuned)), [objective_of(one) for one in random_runs(job)]
    beaten = fmean(ours < min(eight) for eight in itertools.combinations(theirs, dataset.TUNED_RUNS))
    print(f"In the searches themselves, its best run beat that of {beaten:.0%} of all sets of eight random runs.")
    if not _would_choose_again(job):
        print("TODAY'S CODE would choose otherwise. Delete its tuned and confirmed records, and record afresh.")
    gap = math.inf if late["tuned"] else values["tuned"] / values["random-24"] - 1
    return gap, (late["tuned"], values["tuned"]) < (late["random-8"], values["random-8"])


def _would_choose_again(job: str) -> bool:
    proposed = [one.recommendation.setting for one in tunings_of(job) if one.recommendation]
    ran = [one.setting for one in load_batch(f"{job}-tuned")[1:]]
    confirmed = of_arm(load_batch(f"{job}-confirmed"), "tuned", job)[0].setting
    return proposed[: len(ran)] == ran and compared_settings(job)["tuned"] == confirmed


def score_repairs() -> int | None:
    """The most further runs that a job needed. None if one never succeeded."""
    recorded, rows, needed = read_record(RECORDS, repairs.NAME, repairs.Repairs), [], []
    print(f"\nJobs that ran out of memory on Kubernetes, recorded on {_day(recorded.recorded)}")
    for job, attempts in recorded.attempts.items():
        phases = [one.phase for one in attempts]
        if phases[0] != "Failed":
            raise SystemExit(f"{job} did not run out of memory. Make it larger, and record the repairs afresh.")
        needed.append(phases.index("Completed") if "Completed" in phases else math.inf)
        for one in attempts:
            changes = ", ".join(f"{name.removeprefix('spark.')}={text}" for name, text in one.recommended.items())
            rows.append([job, one.phase, one.step, changes])
    print_table(["JOB", "RUN", "NEXT", "WITH"], rows)
    return int(max(needed)) if max(needed) < math.inf else None


class Saving(NamedTuple):
    core_hours: float
    with_no_speedup: float  # Fewer executors start sooner on two cores, which on a cluster they would not.
    worst_slowdown: float


def score_mix(start: str) -> dict[str, Saving]:
    """By arm. A pod counts for the whole run."""
    runs = [one for turn in range(dataset.MIX_REPEATS[start]) for one in load_batch(f"{start}-compared-{turn + 1}")]
    arms = list(dict.fromkeys(one.arm for one in runs))
    seconds = {
        arm: np.array([fmean(one.seconds for one in of_arm(runs, arm, job)) for job in dataset.MIX]) for arm in arms
    }
    settings = {arm: [of_arm(runs, arm, job)[0].setting for job in dataset.MIX] for arm in arms}
    cores = {arm: np.array([total_cores(one) + 1 for one in settings[arm]]) for arm in arms}
    before, savings, rows = cores["start"] @ seconds["start"], {}, []
    for arm in arms:
        used, floored = cores[arm] @ seconds[arm], cores[arm] @ np.maximum(seconds[arm], seconds["start"])
        savings[arm] = Saving(1 - used / before, 1 - floored / before, max(seconds[arm] / seconds["start"]) - 1)
        hourly, pods = (
            dataset.POOL_CORES * len(dataset.MIX) * 3600 / used,
            sum(one[Parameter.EXECUTORS] + 1 for one in settings[arm]),
        )
        shares = (f"{share:.0%}" for share in savings[arm])
        rows.append(
            [arm, format_configuration(settings[arm][0]), f"{used / 3600:.3f}", *shares, f"{hourly:.0f}", str(pods)]
        )
    print(f"\n{len(dataset.MIX)} jobs from {start} defaults. APPS/HOUR is reckoned for {dataset.POOL_CORES} cores.")
    print_table(
        ["", "DEFAULTS", "CORE-HOURS", "SAVED", "WITH NO SPEED-UP", "WORST SLOWDOWN", "APPS/HOUR", "PODS"], rows
    )
    print_table(["", *dataset.MIX], [[arm, *(f"{one:.1f}s" for one in seconds[arm])] for arm in arms])
    stated = configuration_for(dataset.MIX[0], dataset.STARTS[start] | advised_defaults(start))
    if (today := configuration_of(to_spark_conf(stated), runs_on_jvm=True)) != settings["advised"][0]:
        print(
            f"TODAY'S CODE would advise {format_configuration(today)}. Delete the compared records, and record afresh."
        )
    return savings


def _day(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d}"


def main() -> None:
    firsts = [
        load_batch(name)[0]
        for name in (*(f"{job}-tuned" for job in dataset.OBJECTIVES), *(f"{one}-history" for one in dataset.STARTS))
    ]
    print(f"Real runs, recorded on {', '.join(sorted({_day(one.run.started) for one in firsts}))}.")
    print("A setting is executors x cores, heap, shuffle partitions, split size and broadcast threshold.")
    gaps, wins = zip(*map(score_job, dataset.OBJECTIVES), strict=True)
    oom_runs, mix, stock = score_repairs(), score_mix("oversized"), score_mix("stock")
    saved, least_saved, slowest = mix["advised"]
    targets = {
        "within 10% of the best of 24": max(gaps) <= 0.1,
        f"beats random search at 8 runs ({sum(wins)} of {len(wins)})": all(wins),
        "repaired within two runs": oom_runs is not None and oom_runs <= 2,
        "47% of core-hours saved": least_saved >= 0.47,
        "no job over 10% slower": slowest <= 0.1,
        "better than halving": saved > mix["halved"].core_hours and least_saved > mix["halved"].with_no_speedup,
    }
    print(f"\nTargets: {format_targets(targets)}.")
    figures = {
        "gap_to_best": max(gaps),
        "oom_runs": oom_runs,
        "core_hours_saved": saved,
        "core_hours_saved_with_no_speedup": least_saved,
        "worst_slowdown": slowest,
        "core_hours_saved_by_halving": mix["halved"].core_hours,
        "core_hours_saved_from_stock": stock["advised"].core_hours,
    }
    print(json.dumps({name: None if one in (None, math.inf) else round(one or 0, 3) for name, one in figures.items()}))


if __name__ == "__main__":
    main()

"""Scores the recordings: jobs finished in an hour, and the worst slowdown of a job, against requests equal to cores."""

import json
from collections.abc import Sequence
from statistics import mean

from benchmarks.density.dataset import KINDS, REPEATS, TASKS, Recording, Setup, load_recordings
from benchmarks.density.job import expected_result
from benchmarks.recording import format_dates


def throughput_gain(repeats: Sequence[Recording], setup: Setup) -> float:
    return round(mean(each.trial(setup).jobs_per_hour / each.trial(Setup.FULL).jobs_per_hour for each in repeats), 2)


def worst_slowdown(repeats: Sequence[Recording], setup: Setup) -> float:
    """The largest factor by which any job ran longer than its kind did with full requests, in the same repeat."""
    factors = (
        job.seconds / mean(full.seconds for full in each.trial(Setup.FULL).jobs if full.kind == job.kind)
        for each in repeats
        for job in each.trial(setup).jobs
    )
    return round(max(factors), 2)


def figures(repeats: Sequence[Recording]) -> dict[str, float]:
    jobs = [job for each in repeats for trial in each.trials for job in trial.jobs]
    return {
        "throughput_gain": throughput_gain(repeats, Setup.ELBOWROOM),
        "worst_slowdown": worst_slowdown(repeats, Setup.ELBOWROOM),
        "throughput_gain_by_halving": throughput_gain(repeats, Setup.HALVED),
        "worst_slowdown_by_halving": worst_slowdown(repeats, Setup.HALVED),
        "failed_jobs": sum(
            (job.state, job.result) != ("COMPLETED", expected_result(TASKS, job.kind.rows)) for job in jobs
        ),
    }


def main() -> None:
    if not (repeats := load_recordings()):
        raise SystemExit("there are no recordings; `make record-density` makes them")
    trials = [trial for each in repeats for trial in each.trials]
    print(f"{len(repeats)} of {REPEATS} repeats, recorded {format_dates(trial.released for trial in trials)}.")
    print(f"The hypervisor took at most {max(trial.stolen for trial in trials):.0%} of a core from a queue.\n")
    print(f"{'Set-up':11}{'Resizes':>8}  By repeat: jobs an hour (gain, worst slowdown)")
    for setup in Setup:
        resizes = sum(job.resizes for each in repeats for job in each.trial(setup).jobs)
        by_repeat = (
            f"{each.trial(setup).jobs_per_hour:.0f} ({throughput_gain([each], setup)}, {worst_slowdown([each], setup)})"
            for each in repeats
        )
        print(f"{setup:11}{resizes:8}  {'  '.join(by_repeat)}")
    print(f"\n{'Kind':9}{'CPU use: planned':>17}{'measured':>10}  Requests under Elbowroom")
    for kind in KINDS:
        full, lowered = (
            [job for each in repeats for job in each.trial(setup).jobs if job.kind.name == kind.name]
            for setup in (Setup.FULL, Setup.ELBOWROOM)
        )
        measured = sum(job.cpu_seconds for job in full) / sum(job.task_seconds for job in full)
        print(
            f"{kind.name:9}{kind.cpu_use:17.0%}{measured:10.0%}  {' '.join(f'{job.cpu_request:g}' for job in lowered)}"
        )
    print(json.dumps(figures(repeats)))


if __name__ == "__main__":
    main()

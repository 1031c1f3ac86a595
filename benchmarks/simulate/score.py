"""Scores the simulator on the recorded lab runs, leaving one policy out, and then on synthetic clusters."""

import argparse
import json
from collections.abc import Mapping, Sequence
from statistics import fmean, median

from benchmarks.recording import format_dates
from benchmarks.simulate import scale
from benchmarks.simulate.cross_validation import MIN_CHANGE, Pair, pairs_of
from benchmarks.simulate.dataset import HELD_OUT, lab_runs, placement_runs, scenarios_of, synthetic_runs
from benchmarks.targets import format_targets
from elbowroom.cli.output import print_table
from elbowroom.simulation.slowdown.model import SlowdownModelKind


def errors(pairs: Sequence[Pair]) -> list[float]:
    return [fmean(column) for column in zip(*(pair.errors for pair in pairs), strict=True)]


def by_outcome(pairs: Sequence[Pair]) -> dict[str, Sequence[Pair]]:
    changed, unchanged = ([pair for pair in pairs if pair.is_changed is is_changed] for is_changed in (True, False))
    return {"all": pairs, "changed": changed, "unchanged": unchanged}


def print_errors(title: str, parts: Mapping[str, Sequence[Pair]]) -> None:
    print(f"\n{title}")
    rows = [
        [name, str(len(group)), *(f"{error:.1%}" for error in errors(group))] for name, group in parts.items() if group
    ]
    print_table(["", "PAIRS", "SIMULATOR", "COPY", "PLAIN REPLAY"], rows)


def print_pairs(pairs: Sequence[Pair]) -> None:
    rows = [
        [
            *(pair.target.experiment, pair.source.policy, pair.target.policy),
            *(f"{seconds:.0f}s" for seconds in (pair.source.seconds, pair.target.seconds, pair.simulated.simulated)),
            f"{pair.simulated.low:.0f} to {pair.simulated.high:.0f}",
        ]
        for pair in sorted(pairs, key=lambda pair: pair.target.experiment)
    ]
    print_table(["EXPERIMENT", "FROM", "TO", "SOURCE", "REAL", "SIMULATED", "90% INTERVAL"], rows)


def score_real_runs() -> dict[str, object]:
    runs = lab_runs()
    days = format_dates(run.traces[0].environment.submitted for run in runs)
    print(f"{len(runs)} real runs, recorded on {days}. Seconds are from first task to last.")
    print_pairs(pairs := list(pairs_of(runs, scenarios := scenarios_of(runs))))
    parts, unseen = by_outcome(pairs), {experiment.name for experiment in HELD_OUT}
    experiments = {run.experiment: [pair for pair in pairs if pair.target.experiment == run.experiment] for run in runs}
    experiments["held-out experiments"] = [pair for pair in pairs if pair.target.experiment in unseen]
    print_errors(
        f"Mean error. An outcome is changed if the two real runs differ by over {MIN_CHANGE:.0%}.", parts | experiments
    )
    coverage = (
        f"{sum(pair.is_covered for pair in group)} of {len(group)} {name}"
        for name, group in parts.items()
        if name != "all"
    )
    chosen = {pair.target.policy: pair.model for pair in pairs}
    by_model = {model: errors(list(pairs_of(runs, scenarios, model)))[0] for model in SlowdownModelKind}
    print(
        f"The median error is {median(pair.errors[0] for pair in pairs):.1%}.",
        f"From arrival to end, holds included, the mean is {fmean(pair.whole_error for pair in pairs):.1%}.",
        f"The 90% interval holds the other real run in {' and '.join(coverage)}.",
        f"Chosen: {', '.join(f'{model} without {policy}' for policy, model in chosen.items())}.",
        f"With one model throughout: {', '.join(f'{model} {error:.1%}' for model, error in by_model.items())}.",
        sep="\n",
    )
    result: dict[str, float] = {}
    for name, (ours, *baselines) in (
        (name, errors(group)) for name, group in (parts | {"unseen": experiments["held-out experiments"]}).items()
    ):
        suffix = "" if name == "all" else f"_{name}"
        result |= {f"error{suffix}": round(ours, 3), f"baseline_error{suffix}": round(min(baselines), 3)}
    targets = {
        "within 10%": result["error"] <= 0.1,
        "half the better baseline's where changed": result["error_changed"] <= result["baseline_error_changed"] / 2,
        "no worse where unchanged": result["error_unchanged"] <= result["baseline_error_unchanged"],
    }
    print(f"Targets: {format_targets(targets)}.")
    return dict(result)


def time_at_scale() -> dict[str, object]:
    timing = scale.time_command()
    print(
        f"\nSYNTHETIC: {scale.TASKS:,} tasks on {scale.NODES:,} nodes take {timing.seconds:.0f}s and "
        f"{timing.megabytes:.0f} MB, and one seed gives {'one result' if timing.is_repeatable else 'TWO RESULTS'}."
    )
    return {"seconds": round(timing.seconds), "megabytes": round(timing.megabytes), "repeatable": timing.is_repeatable}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-scale", action="store_true", help="skip the million tasks, which take two minutes")
    options, result = parser.parse_args(), score_real_runs()
    for title, runs in (
        ("The placement benchmark's real runs, where one policy is left to learn from", list(placement_runs())),
        ("SYNTHETIC clusters, which are no evidence about real clusters", list(synthetic_runs())),
    ):
        # The synthetic random draws are not the simulator's.
        targets = scenarios_of([run for run in runs if run.policy != "random"])
        print_errors(title, by_outcome(list(pairs_of(runs, targets))))
    print(json.dumps(result if options.no_scale else result | time_at_scale()))


if __name__ == "__main__":
    main()

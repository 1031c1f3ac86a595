"""Scores runtime prediction on real runs that the model has not seen, beside plain PERIDOT and Ernest."""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, median

from benchmarks.prediction.dataset import load_recordings
from benchmarks.prediction.methods import Configuration, ernest, ours, peridot
from benchmarks.prediction.replay import growing, replay, steady
from benchmarks.recording import PUBLIC_INDEX
from elbowroom.api.runtime_model import RuntimeEstimate
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Run

FOLDS = 5

Jobs = dict[str, list[Configuration]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--index", type=Path, default=PUBLIC_INDEX, help="CSV: file, application, input_size, cores")
    index = parser.parse_args().index
    indexed = indexed_jobs(index) if index.exists() else {}
    if not indexed:
        print(f"{index} is absent, so only Elbowroom's own runs are scored.\n")
    print("Mean absolute error, runs inside the 90% interval, and its median width, all in percent")
    print_row("JOB", "PROTOCOL", "OURS", "PERIDOT", "ERNEST", "INSIDE", "WIDTH")
    for job, configurations in (indexed | recorded_jobs()).items():
        for protocol in ("cold", "warm"):
            print_row(job, protocol, *score(configurations, protocol))
    days = sorted({recording.recorded for recording in load_recordings()})
    print(f"Elbowroom's own runs were recorded on {', '.join(days)}.")
    if indexed:
        print("\nReplayed in time order with no stated size")
        print_row("JOB", "SERIES", "OURS", "MEDIAN OF 5", "INSIDE", "WIDTH")
    for job, configurations in indexed.items():
        for arrange in (steady, growing):
            if forecasts := [forecast for series in arrange(configurations) for forecast in replay(series)]:
                print_row(
                    job,
                    arrange.__name__,
                    fmean(abs(forecast.ours.seconds / forecast.real - 1) for forecast in forecasts),
                    fmean(abs(forecast.median_of_five / forecast.real - 1) for forecast in forecasts),
                    fmean(forecast.ours.low <= forecast.real <= forecast.ours.high for forecast in forecasts),
                    median(width(forecast.ours) for forecast in forecasts),
                )


def indexed_jobs(index: Path) -> Jobs:
    with index.open() as file:
        rows = list(csv.DictReader(file))
    runs = (read_run(str(index.parent / row["file"])) for row in rows)
    keys = ((row["application"], float(row["input_size"]), int(row["cores"])) for row in rows)
    return grouped(list(zip(keys, runs, strict=True)))


def recorded_jobs() -> Jobs:
    return grouped(
        [
            (
                (f"{recording.job} ({'local' if recording.local else 'lab'})", recording.size, recording.cores),
                recording.run,
            )
            for recording in load_recordings()
        ]
    )


def grouped(runs: Sequence[tuple[tuple[str, float, int], Run]]) -> Jobs:
    """Groups runs into each job's configurations, sorted by cores and then by size."""
    repeats = defaultdict(list)
    for (job, size, cores), run in runs:
        repeats[job, cores, size].append(run)
    jobs = defaultdict(list)
    for job, cores, size in sorted(repeats):
        jobs[job].append(Configuration(size, cores, repeats[job, cores, size]))
    return jobs


def splits(known: list[Configuration], protocol: str) -> Iterator[tuple[list[Configuration], list[Configuration]]]:
    """Yields training and test sets.

    Cold trains on the two smallest inputs on the fewest cores. Warm is five-fold cross-validation.
    """
    if protocol == "cold":
        yield known[:2], known[2:]
        return
    for fold in range(min(FOLDS, len(known))):
        yield [configuration for index, configuration in enumerate(known) if index % FOLDS != fold], known[fold::FOLDS]


def score(configurations: list[Configuration], protocol: str) -> list[float]:
    errors, inside, widths = [], [], []
    for seen, unseen in splits(configurations, protocol):
        predict = ours(seen)
        for configuration in unseen:
            predicted, truth = (
                predict(configuration.size, configuration.cores),
                median(run.seconds for run in configuration.runs),
            )
            answers = (
                predicted.seconds,
                peridot(seen, configuration.size, configuration.cores),
                ernest(seen, configuration.size, configuration.cores),
            )
            errors.append([abs(answer / truth - 1) for answer in answers])
            inside += [predicted.low <= run.seconds <= predicted.high for run in configuration.runs]
            widths.append(width(predicted))
    return [*map(fmean, zip(*errors, strict=True)), fmean(inside), median(widths)]


def width(predicted: RuntimeEstimate) -> float:
    return (predicted.high - predicted.low) / predicted.seconds


def print_row(job: str, kind: str, *cells: str | float) -> None:
    shown = (cell if isinstance(cell, str) else f"{100 * cell:.1f}" for cell in cells)
    print(f"  {job:<20}{kind:<10}" + "".join(f"{cell:>13}" for cell in shown), flush=True)


if __name__ == "__main__":
    main()

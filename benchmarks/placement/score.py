"""Scores the recordings: the lost time that each policy recovered, needless actions and failed jobs."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

from benchmarks.placement.dataset import (
    ARMS,
    BEFORE,
    BY_HAND,
    BY_HAND_ARMS,
    COMPARED,
    MID_RUN,
    NO_MOVE_NEEDED,
    RECORDS,
    RESIZE,
    RESIZE_ARMS,
    Arm,
    Recording,
    Trial,
    batches,
    load_recordings,
)
from benchmarks.placement.job import expected_result
from benchmarks.recording import format_dates


def seconds(batch: Recording, arm: Arm) -> float:
    """Returns the total runtime of the trial's jobs.

    Where the neighbour is a second job, the undisturbed time counts twice.
    """
    trial = next(trial for trial in batch.trials if trial.arm is arm)
    return trial.seconds * (2 if arm is Arm.UNDISTURBED and trial.experiment.neighbour == "spark" else 1)


def start_up(repeats: Sequence[Recording], arm: Arm) -> float:
    return mean(job.start_up for batch in repeats for trial in batch.trials if trial.arm is arm for job in trial.jobs)


def recovered_share(repeats: Sequence[Recording], arm: Arm) -> float | None:
    """Returns the share of the lost time that the arm recovered, or None if no time was lost.

    Each batch is normalized by its own undisturbed run, because machines differ.
    """

    def lost(by: Arm) -> float:
        return sum(seconds(batch, by) / seconds(batch, Arm.UNDISTURBED) - 1 for batch in repeats)

    return round(1 - lost(arm) / lost(Arm.DEFAULT), 3) if lost(Arm.DEFAULT) > 0 else None


def share_of_best(repeats: Sequence[Recording]) -> float | None:
    """Returns the time that Elbowroom's placement saved, as a share of what the best placement by hand saved."""

    def saved(by: Arm) -> float:
        return sum(1 - seconds(batch, by) / seconds(batch, Arm.DEFAULT) for batch in repeats)

    return round(saved(Arm.ELBOWROOM) / saved(Arm.BY_HAND), 3) if saved(Arm.BY_HAND) > 0 else None


def resizes(trial: Trial) -> int:
    return sum(len(job.diagnosis.get("resizes", [])) for job in trial.jobs)


def lost_tasks(trial: Trial) -> int:
    """Counts the task attempts that failed, or whose output had to be computed again."""
    return sum(not task.succeeded or task.output_lost for job in trial.jobs for task in job.run.tasks)


def moves(trial: Trial) -> int:
    return sum(move["phase"] != "Refused" for job in trial.jobs for move in job.diagnosis.get("moves", []))


def needs_no_move(trial: Trial) -> bool:
    return trial.arm is Arm.UNDISTURBED or trial.experiment.name in (experiment.name for experiment in NO_MOVE_NEEDED)


def failures(trial: Trial) -> int:
    """Counts the jobs that failed or gave a wrong result."""
    workload = trial.experiment.workload
    return sum((job.state, job.result) != ("COMPLETED", expected_result(workload, job.tasks)) for job in trial.jobs)


def work_left(batch: Recording) -> float:
    """Returns the undisturbed seconds of work that remained when the neighbour started in Elbowroom's trial."""
    alone, disturbed = (
        next(trial for trial in batch.trials if trial.arm is arm) for arm in (Arm.UNDISTURBED, Arm.ELBOWROOM)
    )
    done = sum(task.finished < disturbed.neighbours[0].time for task in disturbed.jobs[0].run.tasks)
    ends = sorted(task.finished for task in alone.jobs[0].run.tasks)
    return ends[-1] - ends[done]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=RECORDS)
    if not (recordings := load_recordings(parser.parse_args().folder)):
        raise SystemExit("there are no recordings; `make record-placement` makes them")
    trials = [trial for batch in recordings for trial in batch.trials]
    days = format_dates(trial.jobs[0].applied for trial in trials)
    print(f"{len(trials)} runs in {len(recordings)} of {len(batches())} batches, recorded {days}.")
    print(f"The hypervisor took at most {max(trial.stolen for trial in trials):.0%} of a core from a run.")
    by_experiment = {
        experiment.name: [batch for batch in recordings if batch.name == experiment.name]
        for experiment in (RESIZE, *COMPARED)
    }
    _print_comparisons({name: repeats for name, repeats in by_experiment.items() if repeats})
    if repeats := by_experiment[MID_RUN.name]:
        print(
            f"Work left when the mid-run neighbour came: {', '.join(f'{work_left(batch):.0f}s' for batch in repeats)}"
        )
    if by_hand := [batch for batch in recordings if batch.name == BY_HAND.name]:
        print("\nBeside placement by hand, by repeat: seconds under the default scheduler, by hand and with Elbowroom")
        for batch in by_hand:
            print(*(f"{seconds(batch, arm):5.0f}" for arm in BY_HAND_ARMS), f" ({_percent(share_of_best([batch]))})")
    _print_needless_moves(no_move_needed := list(filter(needs_no_move, trials)))
    figures = {
        "won_by_placement": recovered_share(by_experiment[BEFORE.name], Arm.ELBOWROOM),
        "placement_share_of_best": share_of_best(by_hand),
        "won_by_resize": recovered_share(by_experiment[RESIZE.name], Arm.RESIZE),
        "tasks_lost_by_resize": sum(lost_tasks(trial) for trial in trials if trial.arm is Arm.RESIZE),
        "won_by_move": recovered_share(by_experiment[MID_RUN.name], Arm.ELBOWROOM),
        "needless_moves": sum(map(moves, no_move_needed)),
        "needless_resizes": sum(map(resizes, no_move_needed)),
        "failed_jobs": sum(map(failures, trials)),
    }
    print(json.dumps(figures))


def _print_comparisons(by_experiment: dict[str, list[Recording]]) -> None:
    heads = (
        f"{'Experiment':12}{'Policy':15}{'Times undisturbed':>18}{'Recovered':>10}{'Start-up':>10}{'Lost tasks':>12}"
    )
    print(f"\n{heads}  By repeat: seconds (recovered)")
    for name, repeats in by_experiment.items():
        for arm in RESIZE_ARMS if name == RESIZE.name else ARMS:
            ratio = mean(seconds(batch, arm) / seconds(batch, Arm.UNDISTURBED) for batch in repeats)
            by_repeat = "  ".join(
                f"{seconds(batch, arm):.0f} ({_percent(recovered_share([batch], arm))})" for batch in repeats
            )
            recovered = _percent(recovered_share(repeats, arm))
            lost = sum(lost_tasks(trial) for batch in repeats for trial in batch.trials if trial.arm is arm)
            print(f"{name:12}{arm:15}{ratio:18.2f}{recovered:>10}{start_up(repeats, arm):9.0f}s{lost:12}  {by_repeat}")


def _print_needless_moves(trials: Sequence[Trial]) -> None:
    print(f"\n{'No move is needed':20}{'Runs':>5}{'Moves':>7}{'Baseline would':>16}  Reasons given for staying")
    for name in ("clean", *(experiment.name for experiment in NO_MOVE_NEEDED)):
        own = [
            trial for trial in trials if ("clean" if trial.arm is Arm.UNDISTURBED else trial.experiment.name) == name
        ]
        reasons = {stay["reason"] for trial in own for job in trial.jobs for stay in job.diagnosis.get("stays", [])}
        baseline_moves = sum(bool(trial.baseline_evictions) for trial in own)
        print(f"{name:20}{len(own):5}{sum(map(moves, own)):7}{baseline_moves:16}  {', '.join(sorted(reasons))}")


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


if __name__ == "__main__":
    main()

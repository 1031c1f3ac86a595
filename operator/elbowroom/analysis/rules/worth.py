"""What is worth telling."""

from elbowroom.spark.run import Run

MOST_FINDINGS = 8
MOST_NAMED = 20  # Stages or executors in one finding.
_LEAST_SECONDS = 0.6  # On two cores, even gross skew costs under half of its task's time.
_LEAST_SHARE = 0.05  # Of the time from the first task to the last.
ALWAYS_TOLD_SECONDS = 300


def least_told_seconds(run: Run | None) -> float:
    tasks = run.tasks if run else []
    span = max(task.finished for task in tasks) - min(task.launched for task in tasks) if tasks else 0
    return max(_LEAST_SECONDS, min(_LEAST_SHARE * span, ALWAYS_TOLD_SECONDS))

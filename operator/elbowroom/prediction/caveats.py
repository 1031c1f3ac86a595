"""What an estimate takes for granted, in words."""

from datetime import UTC, datetime

from elbowroom.api.runtime_model import RuntimeModel, SizeUnit
from elbowroom.prediction.model import knows_unit


def caveats(model: RuntimeModel, input_size: float | None, cores: int) -> list[str]:
    found = []
    if input_size is None:
        found.append("No input size was given, so the trend of recent runs stands in for it.")
    elif not knows_unit(model, input_size):
        reason = "it is too small to be bytes" if model.size_unit is SizeUnit.BYTES else "they read no input bytes"
        found.append(f"The input size is not used: earlier runs stated none to compare it with, and {reason}.")
    elif model.growth_doubt and input_size != model.usual_size:
        found.append("All runs had much the same input size, so work is assumed to grow in proportion to it.")
    follows_cores = any(step.curve.shape.tasks.per_slot and not step.curve.shape.tasks.most for step in model.steps)
    if follows_cores and cores // model.task_cores not in model.slots:
        found.append("Partitions are assumed to follow the cores: if you set spark.default.parallelism, scale it too.")
    if model.shifted_at is not None:
        when = datetime.fromtimestamp(model.shifted_at, UTC)
        found.append(f"The runtime shifted on {when:%Y-%m-%d at %H:%M} UTC; earlier runs are not used.")
    return found

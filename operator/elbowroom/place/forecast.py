"""What to tell the user about an application's runtime before it starts."""

from elbowroom.api import names
from elbowroom.api.application import Application
from elbowroom.api.diagnosis import Prediction
from elbowroom.api.policy import PolicySpec
from elbowroom.api.profile import ProfileDigest
from elbowroom.predict.model import RuntimeModel, estimate, fewest_cores
from elbowroom.text import counted, printable
from elbowroom.units import format_duration


def forecast(application: Application, profile: ProfileDigest | None, policy: PolicySpec) -> Prediction:
    sizing, wishes = application.sizing, application.wishes
    if isinstance(sizing, str):
        return _not_known(sizing)
    if mistake := wishes.mistakes.get(names.INPUT_SIZE):
        return _not_known(mistake)
    if not profile:
        return _not_known(f"no earlier runs of job {printable(application.job, 60)}{_obstacle(application, policy)}")
    if not (model := profile.status.model):
        return _not_known(f"no undisturbed success among {counted(profile.status.run_count, 'earlier run')}")
    expected = estimate(model, wishes.input_size, sizing.total_cores)
    interval = f"90% between {format_duration(expected.low)} and {format_duration(expected.high)}"
    message = f"{format_duration(expected.seconds)} ({interval}), from {counted(model.runs, 'earlier run')}"
    return Prediction(message=message, estimate=expected)


def deadline_warning(application: Application, model: RuntimeModel | None, prediction: Prediction) -> str | None:
    sizing, wishes, expected = application.sizing, application.wishes, prediction.estimate
    deadline = wishes.deadline_seconds
    if isinstance(sizing, str) or not (model and expected) or deadline is None or expected.seconds <= deadline:
        return None
    enough = fewest_cores(model, wishes.input_size, deadline, sizing.cores)
    return (
        f"likely to miss its {format_duration(deadline)} deadline on {counted(sizing.total_cores, 'core')} "
        f"({format_duration(expected.seconds)} expected); "
        f"{counted(enough, 'core') if enough else 'no number of cores'} would meet it"
    )


def _not_known(why: str) -> Prediction:
    return Prediction(message=f"not known: {why}")


def _obstacle(application: Application, policy: PolicySpec) -> str:
    if application.event_log_directory is None:
        return "; set spark.eventLog.enabled so that it is learned"
    return "" if policy.event_logs.allowed_locations else "; no SparkPolicy allows reading its event logs"

"""What to tell the user about an application's runtime before it starts."""

from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.conf.properties import ExecutorSizing
from elbowroom.api.diagnosis import RuntimePrediction
from elbowroom.api.policy import PolicySpec
from elbowroom.api.profile import ProfileDigest
from elbowroom.api.runtime_model import RuntimeEstimate, RuntimeModel
from elbowroom.prediction.dynamic_allocation import ExecutorCounts, executor_counts
from elbowroom.prediction.model import estimate, fewest_cores
from elbowroom.text import counted, printable
from elbowroom.units import format_duration


def forecast_runtime(application: Application, profile: ProfileDigest | None, policy: PolicySpec) -> RuntimePrediction:
    sizing, wishes = application.sizing, application.user_annotations
    if isinstance(sizing, str):
        return _not_known(sizing)
    if mistake := wishes.warnings.get(names.INPUT_SIZE):
        return _not_known(mistake)
    if not profile:
        return _not_known(f"no earlier runs of job {printable(application.job, 60)}{_obstacle(application, policy)}")
    if not (model := profile.status.model):
        return _not_known(f"no undisturbed success among {counted(profile.status.run_count, 'earlier run')}")
    counts = forecast_executors(application, model)
    expected = estimate(model, wishes.input_size, counts.expected * sizing.cores)
    for executors in {counts.usual, counts.best} - {counts.expected}:  # The interval spans what it may get.
        other = estimate(model, wishes.input_size, executors * sizing.cores)
        expected = RuntimeEstimate(
            seconds=expected.seconds, low=min(expected.low, other.low), high=max(expected.high, other.high)
        )
    interval = f"90% between {format_duration(expected.low)} and {format_duration(expected.high)}"
    message = f"{format_duration(expected.seconds)} ({interval}), from {counted(model.runs, 'earlier run')}"
    if uses_dynamic_allocation(application, model):
        message += f", if it gets {counted(counts.expected, 'executor')}"
    return RuntimePrediction(message=message, estimate=expected)


def uses_dynamic_allocation(application: Application, model: RuntimeModel | None) -> bool:
    """Whether it uses dynamic allocation, which its image or its code may turn on where the manifest does not.

    That is assumed if the manifest states no number of executors and the job's latest run used it.
    """
    is_count_stated = "spark.executor.instances" in application.manifest_conf.authored
    return application.resilience.is_dynamic or bool(model and model.allocation_limit and not is_count_stated)


def forecast_executors(application: Application, model: RuntimeModel | None) -> ExecutorCounts:
    """For an application whose sizing could be read."""
    sizing = application.sizing
    assert isinstance(sizing, ExecutorSizing)
    if uses_dynamic_allocation(application, model) and not application.resilience.is_dynamic:
        sizing = replace(sizing, initial_executors=sizing.executors, has_ceiling=False)
    return executor_counts(sizing, model, application.user_annotations.input_size)


def deadline_warning(application: Application, model: RuntimeModel | None, prediction: RuntimePrediction) -> str | None:
    sizing, wishes, expected = application.sizing, application.user_annotations, prediction.estimate
    deadline = wishes.deadline_seconds
    if isinstance(sizing, str) or not (model and expected) or deadline is None or expected.seconds <= deadline:
        return None
    enough = fewest_cores(model, wishes.input_size, deadline, sizing.cores)
    cores = forecast_executors(application, model).expected * sizing.cores
    return (
        f"likely to miss its {format_duration(deadline)} deadline on {counted(cores, 'core')} "
        f"({format_duration(expected.seconds)} expected); "
        f"{counted(enough, 'core') if enough else 'no number of cores'} would meet it"
    )


def _not_known(why: str) -> RuntimePrediction:
    return RuntimePrediction(message=f"not known: {why}")


def _obstacle(application: Application, policy: PolicySpec) -> str:
    if application.event_log_directory is None:
        return "; set spark.eventLog.enabled so that it is learned"
    return "" if policy.event_logs.allowed_locations else "; no SparkPolicy allows reading its event logs"

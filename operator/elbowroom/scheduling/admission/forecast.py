"""Predicts an application's runtime before it starts, from its manifest and its SparkProfile."""

from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.conf.properties import ExecutorSizing
from elbowroom.api.diagnosis import RuntimePrediction
from elbowroom.api.policy import PolicySpec
from elbowroom.api.profile import ProfileDigest
from elbowroom.api.runtime_model import RuntimeEstimate, RuntimeModel
from elbowroom.prediction.model import ExecutorCounts, estimate, executor_counts, fewest_cores
from elbowroom.text import counted, printable
from elbowroom.units import format_duration


def forecast_runtime(application: Application, profile: ProfileDigest | None, policy: PolicySpec) -> RuntimePrediction:
    """The predicted runtime without interference, or a message that says why it is not known."""
    sizing, annotations = application.sizing, application.user_annotations
    if isinstance(sizing, str):
        return _unknown_runtime(sizing)
    if warning := annotations.warnings.get(names.INPUT_SIZE):
        return _unknown_runtime(warning)
    if not profile:
        return _unknown_runtime(
            f"no earlier runs of job {printable(application.job, 60)}{_learning_hint(application, policy)}"
        )
    if not (model := profile.status.model):
        return _unknown_runtime(
            f"no success without interference in {counted(profile.status.run_count, 'earlier run')}"
        )
    counts = forecast_executors(application, model)
    expected = estimate(model, annotations.input_size, counts.expected * sizing.cores)
    for executors in {counts.usual, counts.best} - {counts.expected}:  # The interval covers each count.
        other = estimate(model, annotations.input_size, executors * sizing.cores)
        expected = RuntimeEstimate(
            seconds=expected.seconds, low=min(expected.low, other.low), high=max(expected.high, other.high)
        )
    interval = f"90% between {format_duration(expected.low)} and {format_duration(expected.high)}"
    message = f"{format_duration(expected.seconds)} ({interval}), from {counted(model.runs, 'earlier run')}"
    if uses_dynamic_allocation(application, model):
        message += f", if it gets {counted(counts.expected, 'executor')}"
    return RuntimePrediction(message=message, estimate=expected)


def uses_dynamic_allocation(application: Application, model: RuntimeModel | None) -> bool:
    """Whether the application uses dynamic allocation.

    Its image or its code can turn that on where the manifest does not. This is assumed if the manifest states no number
    of executors and the job's latest run used dynamic allocation.
    """
    is_count_stated = "spark.executor.instances" in application.manifest_conf.authored
    return application.resilience.is_dynamic or bool(model and model.allocation_limit and not is_count_stated)


def forecast_executors(application: Application, model: RuntimeModel | None) -> ExecutorCounts:
    """How many executors the application is likely to get. Its sizing must be valid."""
    sizing = application.sizing
    assert isinstance(sizing, ExecutorSizing)
    if uses_dynamic_allocation(application, model) and not application.resilience.is_dynamic:
        sizing = replace(sizing, initial_executors=sizing.executors, has_ceiling=False)
    return executor_counts(sizing, model, application.user_annotations.input_size)


def deadline_warning(application: Application, model: RuntimeModel | None, prediction: RuntimePrediction) -> str | None:
    """A warning if the predicted runtime exceeds the deadline, with the number of cores that would meet it."""
    sizing, annotations, expected = application.sizing, application.user_annotations, prediction.estimate
    deadline = annotations.deadline_seconds
    if isinstance(sizing, str) or not (model and expected) or deadline is None or expected.seconds <= deadline:
        return None
    enough = fewest_cores(model, annotations.input_size, deadline, sizing.cores)
    cores = forecast_executors(application, model).expected * sizing.cores
    return (
        f"likely to miss its {format_duration(deadline)} deadline on {counted(cores, 'core')} "
        f"({format_duration(expected.seconds)} expected); "
        f"{counted(enough, 'core') if enough else 'no number of cores'} would meet it"
    )


def _unknown_runtime(reason: str) -> RuntimePrediction:
    return RuntimePrediction(message=f"not known: {reason}")


def _learning_hint(application: Application, policy: PolicySpec) -> str:
    """What keeps Elbowroom from learning the job, as the end of a message."""
    if application.event_log_directory is None:
        return "; set spark.eventLog.enabled so that Elbowroom can learn from its runs"
    if not policy.event_logs.allowed_locations:
        return "; its SparkPolicy has no eventLogs.allowedLocations, so its event logs cannot be read"
    return ""

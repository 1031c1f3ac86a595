"""Predicts an application's runtime before it starts, from its manifest and its SparkProfile."""

from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.applications.driver_pod import UNKNOWN_SETTINGS
from elbowroom.api.conf.properties import ExecutorSizing
from elbowroom.api.diagnosis import RuntimePrediction
from elbowroom.api.profile import ProfileDigest
from elbowroom.api.runtime_model import RuntimeEstimate, RuntimeModel
from elbowroom.prediction.model import ExecutorCounts, estimate, executor_counts, fewest_cores
from elbowroom.text import counted, printable
from elbowroom.units import format_duration


def forecast_runtime(application: Application, profile: ProfileDigest | None) -> RuntimePrediction:
    """The predicted runtime without interference, or a message that says why it is not known."""
    sizing, annotations = application.sizing, application.user_annotations
    if application.is_server:
        return _unknown_runtime("it is a server or a shell, which runs until it is stopped")
    if isinstance(sizing, str) and sizing != UNKNOWN_SETTINGS:
        return _unknown_runtime(sizing)
    if warning := annotations.warnings.get(names.INPUT_SIZE):
        return _unknown_runtime(warning)
    if not profile:
        return _unknown_runtime(f"no earlier runs of job {printable(application.job, 60)}")
    if not (model := profile.status.model):
        return _unknown_runtime(f"no usable success in {counted(profile.status.run_count, 'earlier run')}")
    if isinstance(sizing, str):
        cores = model.slots[-1] * model.task_cores
        assumption = f", if it has {counted(cores, 'core')} again"
        return _prediction(estimate(model, annotations.input_size, cores), model, assumption)
    counts = forecast_executors(application, model)
    expected = estimate(model, annotations.input_size, counts.expected * sizing.cores)
    for executors in {counts.usual, counts.best} - {counts.expected}:  # The interval covers each count.
        other = estimate(model, annotations.input_size, executors * sizing.cores)
        expected = RuntimeEstimate(
            seconds=expected.seconds, low=min(expected.low, other.low), high=max(expected.high, other.high)
        )
    is_dynamic = uses_dynamic_allocation(application, model)
    return _prediction(expected, model, f", if it gets {counted(counts.expected, 'executor')}" if is_dynamic else "")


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


def _prediction(expected: RuntimeEstimate, model: RuntimeModel, assumption: str) -> RuntimePrediction:
    interval = f"90% between {format_duration(expected.low)} and {format_duration(expected.high)}"
    message = f"{format_duration(expected.seconds)} ({interval}), from {counted(model.runs, 'earlier run')}{assumption}"
    return RuntimePrediction(message=message, estimate=expected)

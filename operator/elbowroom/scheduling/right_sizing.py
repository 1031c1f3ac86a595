"""Right-sizing: lowers new executor pods' CPU request to what their job has been measured to use.

As in the Vertical Pod Autoscaler, the request is a high percentile of the use, plus a margin. A low one takes effect
only once the executor has started. An executor that still runs short is resized back up, from its node's reserve.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from elbowroom.analysis.finding import Reason
from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.core import LimitRange, Pod, PodSpec, ResizeState, min_cpu_request, spark_container
from elbowroom.api.diagnosis import DiagnosisStatus
from elbowroom.api.policy import PolicySpec
from elbowroom.api.profile import MAX_CPU_USE_RUNS, CpuUseHistory
from elbowroom.api.reasons import RightSizingReason
from elbowroom.api.resizes import ContainerResize, CpuResources
from elbowroom.api.runtime_model import RuntimeEstimate
from elbowroom.scheduling import thresholds
from elbowroom.scheduling.json_patch import Patch, add_patch, json_pointer
from elbowroom.scheduling.placement.rollout import RolloutDecision, is_in_rollout
from elbowroom.text import counted
from elbowroom.units import format_cores


class RightSizingDecision(Struct, frozen=True):
    reason: RightSizingReason
    message: str
    request: float | None = None  # The lower request, if the job is fit for one, whether or not it is applied.

    @property
    def is_applied(self) -> bool:
        return self.reason is RightSizingReason.LOWERED


class MeasuredRun(Struct, frozen=True, kw_only=True):
    """What one ended run teaches about its job's CPU use."""

    code: str
    use: float | None  # Of each executor core. None if it was not measured from its start to its successful end.
    was_starved: bool = False
    was_unmonitored: bool = False  # It completed without its tasks being read, so starvation would have gone unseen.


def decide_right_sizing(
    application: Application,
    policy: PolicySpec,
    rollout: RolloutDecision,
    history: CpuUseHistory | None,
    estimate: RuntimeEstimate | None,
    *,
    is_starved: bool,
    has_reserve: bool,
) -> RightSizingDecision:
    """Decides for an application's new executors. `is_starved` says whether its current run has lacked CPU."""
    advice = _advise(application, history, estimate, is_starved)
    if not (request := advice.request):
        return advice
    if not policy.right_sizing.enabled:
        obstacle = "the policy does not set rightSizing.enabled"
    elif not rollout.is_steered:
        obstacle = rollout.message
    elif not is_in_rollout(application, policy.right_sizing.percent):
        obstacle = f"the job is outside the policy's rightSizing.percent ({policy.right_sizing.percent}%)"
    elif not (policy.resizes.enabled and is_in_rollout(application, policy.resizes.percent)):
        obstacle = "the policy does not let them be resized back up"
    elif not has_reserve:
        message = f"{advice.message}, but not all its nodes have a usable CPU reserve: see the chart's reserve.cpu"
        return RightSizingDecision(RightSizingReason.NO_RESERVE, message, request)
    else:
        message = f"{advice.message}, so that is what new ones request"
        return RightSizingDecision(RightSizingReason.LOWERED, message, request)
    return RightSizingDecision(RightSizingReason.WOULD_LOWER, f"{advice.message}, but {obstacle}", request)


def lowered_request(
    spec: PodSpec, labels: Mapping[str, str], application: Application, request: float, ranges: Sequence[LimitRange]
) -> float | None:
    """The request that this executor pod can take, or None if it must keep its own.

    A LimitRange is checked after the webhook, and would deny a pod that is below it. A pod whose request differs from
    the spec's has been lowered already, or belongs to another resource profile.
    """
    sizing, current = application.sizing, CpuResources.of(spark_container(spec.containers)).request
    limits = [limit for limit_range in ranges for limit in limit_range.spec.limits]
    is_bound = names.KUEUE_MANAGED in labels or any("cpu" in limit.max_limit_request_ratio for limit in limits)
    if isinstance(sizing, str) or current != round(sizing.cpu_request, 3):
        return None
    if is_bound or spec.is_guaranteed or spec.has_pod_resources:
        return None
    request = max(request, min_cpu_request(ranges))
    return request if request < current else None


def starting_request(request: float, own: float) -> float:
    return round(min(max(request, thresholds.STARTUP_CPU_CORES), own), 3)


def resize_after_startup(
    pod: Pod, application: Application, request: float, ranges: Sequence[LimitRange]
) -> ContainerResize | None:
    """Lowers a started executor from its starting request. Any other request is someone's later choice, and stays."""
    container, metadata, sizing = spark_container(pod.spec.containers), pod.metadata, application.sizing
    current, request = CpuResources.of(container), max(request, min_cpu_request(ranges))
    if isinstance(sizing, str) or names.RIGHT_SIZED not in metadata.labels or container.restarts_on_cpu_resize:
        return None
    is_starting = current.request == starting_request(request, sizing.cpu_request)
    if not (is_starting and request < current.request and pod.status.resize_state is ResizeState.DONE):
        return None
    return ContainerResize.of(pod, container, CpuResources(request, current.limit))


def request_patch(pod: Mapping[str, Any], spec: PodSpec, request: float) -> Patch:
    container = spark_container(spec.containers)
    request = starting_request(request, CpuResources.of(container).request)
    path = json_pointer("spec", "containers", str(spec.containers.index(container)), "resources", "requests", "cpu")
    label = add_patch(pod, ("metadata", "labels", names.RIGHT_SIZED), format_cores(CpuResources.of(container).request))
    return [{"op": "replace", "path": path, "value": format_cores(request)}, *label]


def use_percentile(samples: Counter[int]) -> float | None:
    """The high percentile of samples of CPU use, which are counted by percent of an executor's cores."""
    remaining = (1 - thresholds.CPU_USE_QUANTILE) * samples.total()
    for percent in sorted(samples, reverse=True):
        if (remaining := remaining - samples[percent]) < 0:
            return percent / 100
    return None


def has_suffered(status: DiagnosisStatus) -> bool:
    """Whether CPU contention noticeably slowed an ended run. Any loss counts if its time in tasks is not known."""
    lost = sum(finding.lost_seconds for finding in status.current_findings if finding.reason == Reason.CPU_CONTENTION)
    seconds = status.time.tasks if status.time else 0
    return lost > 0 and seconds >= thresholds.NOTICEABLE_SLOWDOWN * (seconds - lost)


def record_cpu_use(history: CpuUseHistory | None, run: MeasuredRun, diagnosis: str) -> CpuUseHistory | None:
    """Adds a run to its job's history. A starved run shows less than the job needs, so it starts a back-off instead."""
    if history and run.was_unmonitored and not run.was_starved:
        return history.model_copy(update={"use": []})
    if (history and diagnosis in history.diagnoses) or not (run.was_starved or run.use is not None):
        return history
    earlier = history.use if history and history.code == run.code and not run.was_starved else []
    back_off = max(history.back_off_runs - 1, 0) if history else 0
    return CpuUseHistory(
        code=run.code,
        use=earlier if run.was_starved or run.use is None else [*earlier, run.use][-MAX_CPU_USE_RUNS:],
        back_off_runs=thresholds.BACK_OFF_RUNS if run.was_starved else back_off,
        diagnoses=[*(history.diagnoses if history else []), diagnosis][-MAX_CPU_USE_RUNS:],
    )


def _advise(
    application: Application, history: CpuUseHistory | None, estimate: RuntimeEstimate | None, is_starved: bool
) -> RightSizingDecision:
    """Whether the job is fit for a lower request, whatever the policy says."""
    sizing, deadline = application.sizing, application.user_annotations.deadline_seconds
    if application.ui_port is None:
        return RightSizingDecision(RightSizingReason.NOT_MONITORED, "without the Spark UI, starvation would go unseen")
    if is_starved:
        return RightSizingDecision(RightSizingReason.SUFFERED, "an executor of this run has lacked CPU")
    if history and history.back_off_runs:
        runs = counted(history.back_off_runs, "more run")
        message = f"a recent run lacked CPU, so the job keeps its own request for {runs}"
        return RightSizingDecision(RightSizingReason.SUFFERED, message)
    if history and history.code != application.code:
        message = "the job's image, files or arguments have changed since its CPU use was measured"
        return RightSizingDecision(RightSizingReason.CODE_CHANGED, message)
    if isinstance(sizing, str) or not history or len(history.use) < thresholds.MIN_MEASURED_RUNS:
        message = f"the job's CPU use has been measured in fewer than {thresholds.MIN_MEASURED_RUNS} runs"
        return RightSizingDecision(RightSizingReason.TOO_FEW_RUNS, message)
    if deadline and not (estimate and estimate.high * thresholds.DEADLINE_SLACK <= deadline):
        message = "the job's deadline is not known to leave time for a slowdown"
        return RightSizingDecision(RightSizingReason.TIGHT_DEADLINE, message)
    share = max(thresholds.CPU_USE_MARGIN * max(history.use), thresholds.MIN_REQUEST_SHARE)
    request, own = math.ceil(round(100 * share * sizing.cores, 6)) / 100, format_cores(sizing.cpu_request)
    if request > thresholds.MAX_LOWERED_SHARE * sizing.cpu_request:
        return RightSizingDecision(
            RightSizingReason.NO_SAVING, f"its executors need most of the {own} that they request"
        )
    message = f"its executors need a CPU request of {format_cores(request)} instead of {own}"
    return RightSizingDecision(RightSizingReason.WOULD_LOWER, message, request)

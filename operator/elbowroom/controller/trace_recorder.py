"""Records what the simulator needs of one attempt, beyond its event log: its placement and its nodes' load."""

import asyncio
import hashlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from random import Random

import msgspec

from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.core import Pod, PodMetadata, ResizeState, SchedulingConstraints, spark_container
from elbowroom.api.diagnosis import DiagnosisStatus, Resize, ResizeAction, ResizePhase
from elbowroom.api.resizes import CpuResources
from elbowroom.controller import diagnosis_status
from elbowroom.controller.context import Context
from elbowroom.kube.retry import suppress_errors
from elbowroom.scheduling.contention import ResourceProfile
from elbowroom.scheduling.placement.node_fit import may_run_on
from elbowroom.scheduling.placement.rollout import RolloutDecision, is_in_rollout
from elbowroom.simulation.recording import MAX_UNUSED_NODES
from elbowroom.simulation.trace import (
    DriverPlacement,
    ExecutorPlacement,
    NodeCapacity,
    RecordedNode,
    RequestChange,
    RunEnvironment,
)

_LEAD_SECONDS = 30  # Two readings, which decide a node's labels when the application arrives.
_MAX_LABEL_CHARACTERS = 600
_DRIVER_READINGS = 32


class TraceRecorder:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._rollout: RolloutDecision | None = None  # This and the next four are as the attempt began.
        self._may_move = self._may_resize = False
        self._profile: ResourceProfile | None = None
        self._cpu_use: list[float] = []
        self._can_resize = False
        self._cpu_limit: float | None = None  # The executors', before any resize.
        self._raised_limits: dict[str, float] = {}  # By executor id.
        self._executor: Pod | None = None
        self._driver: Pod | None = None
        self._driver_cpu: deque[float] = deque(maxlen=_DRIVER_READINGS)
        self._placed_at_random: set[str] = set()  # Executor ids.

    def observe(
        self, application: Application, rollout: RolloutDecision, executors: Mapping[int, Pod], is_working: bool
    ) -> None:
        state = self._context.state
        if not self._executor:
            policy, profile = state.policy(application).spec, state.profile(application)
            self._rollout = rollout
            self._may_move, self._may_resize = (
                rollout.is_steered and limits.enabled and is_in_rollout(application, limits.percent)
                for limits in (policy.moves, policy.resizes)
            )
            self._profile = (
                self._context.assessor.resource_profile(application) if profile and profile.status.demand else None
            )
            history = profile.status.cpu_use if profile and application.ui_port is not None else None
            self._cpu_use = (
                history.use if history and history.code == application.code and not history.back_off_runs else []
            )
            self._executor = next(iter(executors.values()), None)
            self._cpu_limit = self._executor.cpu_limit if self._executor else None
        right_sized = (pod for pod in executors.values() if names.RIGHT_SIZED in pod.metadata.labels)
        if self._executor and names.RIGHT_SIZED in self._executor.metadata.labels:
            self._executor = min([self._executor, *right_sized], key=lambda pod: pod.cpu_request)
        self._can_resize |= any(pod.status.resize_state is not ResizeState.UNSUPPORTED for pod in executors.values())
        for number, pod in executors.items():
            if self._cpu_limit and (pod.cpu_limit or 0) > self._cpu_limit:
                self._raised_limits[str(number)] = pod.cpu_limit or 0
        self._placed_at_random |= {str(number) for number, pod in executors.items() if self._is_randomly_placed(pod)}
        self._driver = self._context.pods.get(application.driver_pod, application.namespace) or self._driver
        if is_working and self._driver:
            self._driver_cpu.append(self._context.nodes.cores_used_by(self._driver) or 0)

    async def add_to(
        self, status: DiagnosisStatus, application: Application, pods: PodEvidence, now: float
    ) -> DiagnosisStatus:
        """Returns the status with the trace. An error leaves the trace out, because the attempt must still end."""
        with suppress_errors("trace", f"record the trace of {application.namespace}/{application.name}"):
            if environment := self._environment(application, pods, status.resizes, now):
                return await asyncio.to_thread(diagnosis_status.with_trace, status, environment)
        return status

    def _environment(
        self, application: Application, pods: PodEvidence, resizes: Sequence[Resize], now: float
    ) -> RunEnvironment | None:
        """The attempt's environment, or None if it was never seen running."""
        sizing, executor = application.sizing, self._executor or Pod(metadata=PodMetadata())
        if isinstance(sizing, str) or not (self._rollout and pods.driver):
            return None
        own_request = sizing.cpu_request if names.RIGHT_SIZED in executor.metadata.labels else None
        if own_request:
            admitted = CpuResources.of(spark_container(executor.spec.containers)).request
            sizing = msgspec.structs.replace(sizing, cpu_request=admitted)
        origin = int(min(application.submitted or now, pods.driver.created))
        was_held = names.WAS_HELD in application.annotations
        held = max(origin - (application.created or origin), 0) if was_held and application.is_first_attempt else 0
        placed = sorted(
            (executor for executor in pods.executors if executor.node), key=lambda executor: executor.created
        )
        own = dict.fromkeys(filter(None, [pods.driver.node, *(executor.node for executor in placed)]))
        nodes = {node.metadata.name: node for node in self._context.state.nodes.values()}
        usable = {name for name, node in nodes.items() if may_run_on(node, application.constraints)}
        others = sorted(usable.difference(own))
        usable.update(executor.node for executor in placed)
        sampled = Random(application.uid).sample(others, min(len(others), MAX_UNUSED_NODES))
        start = int(origin - held - _LEAD_SECONDS)
        recorded = [
            node
            for name in (*own, *sampled)
            if (node := self._context.nodes.history.recorded_node(name, start, origin))
        ]
        indices = {node.name: index for index, node in enumerate(recorded)}
        return RunEnvironment(
            submitted=origin,
            until=int(now) - origin,
            held_seconds=held,
            hold_obstacle=application.suspension.hold_blocker,
            is_steered=self._rollout.is_steered,
            may_move=self._may_move,
            may_resize=self._may_resize,
            can_resize=self._can_resize and not application.is_queued,
            resizes=list(_request_changes(resizes, sizing.cpu_request, self._raised_limits, origin)),
            scheduler=(executor.spec.scheduler_name or application.scheduler).replace("default-scheduler", "")[:63],
            labels=_shortest_labels(application.labels),
            deadline_seconds=application.user_annotations.deadline_seconds,
            is_ignored=application.user_annotations.ignore,
            is_plain_pod=application.is_plain_pod,
            sizing=sizing,
            own_cpu_request=own_request,
            cpu_limit=self._cpu_limit,
            cpu_use=self._cpu_use,
            resilience=application.resilience,
            profile=self._profile,
            grace_seconds=executor.spec.termination_grace_period_seconds,
            asks_not_to_be_disrupted=executor.asks_not_to_be_disrupted,
            is_tied=executor.spec.depends_on_other_pods,
            pool=_pool_id(application.constraints),
            usable_nodes=len(usable),
            driver=DriverPlacement(
                node=indices.get(pods.driver.node),
                waited=max((pods.driver.scheduled or 0) - pods.driver.created, 0),
                cpu_request=self._driver.cpu_request if self._driver else 0,
                memory_request=self._driver.memory_request if self._driver else 0,
                cpu=round(
                    sorted(self._driver_cpu or [0])[len(self._driver_cpu) // 4], 2
                ),  # The lower quartile skips start-up.
            ),
            executors=[
                ExecutorPlacement(
                    id=(executor.executor or "")[:20],
                    node=indices[executor.node],
                    created=int(executor.created) - origin,
                    scheduled=int(executor.scheduled or executor.created) - origin,
                    was_placed_at_random=executor.executor in self._placed_at_random,
                )
                for executor in placed
                if executor.node in indices
            ],
            nodes=[
                msgspec.structs.replace(node, machine=self._with_reserve(node), is_usable=node.name in usable)
                for node in recorded
            ],
        )

    def _with_reserve(self, node: RecordedNode) -> NodeCapacity:
        nodes = self._context.nodes
        reserve = sum(pod.cpu_request for pod in self._context.pods.by_node.get(node.name, ()) if nodes.is_reserve(pod))
        return msgspec.structs.replace(node.machine, reserve=reserve)

    def _is_randomly_placed(self, pod: Pod) -> bool:
        """Whether the pod landed on a node of the lot drawn for it. Its own preferences, or a full node, can overrule
        the draw."""
        lot, node = pod.metadata.labels.get(names.PLACED_AT_RANDOM), self._context.state.nodes.get(pod.spec.node_name)
        return bool(lot and node and node.metadata.labels.get(names.LOT) == lot)


def _request_changes(
    resizes: Sequence[Resize], admitted: float, raised_limits: Mapping[str, float], origin: int
) -> Iterator[RequestChange]:
    limits: dict[str, float | None] = {}  # Those in effect, by executor id.
    for resize in resizes:
        if resize.phase is ResizePhase.RESIZED:
            if resize.action is ResizeAction.RAISE_LIMIT:
                limits[resize.executor] = raised_limits.get(resize.executor)
            since = int(resize.time.timestamp()) - origin
            yield RequestChange(resize.executor, since, resize.cpu_request, cpu_limit=limits.get(resize.executor))
            if resize.restored:
                limits.pop(resize.executor, None)
                yield RequestChange(resize.executor, int(resize.restored.timestamp()) - origin, admitted, True)


def _pool_id(constraints: SchedulingConstraints) -> str:
    rules = constraints.node_rules
    return hashlib.sha256(msgspec.json.encode(rules, order="sorted")).hexdigest()[:8] if any(rules) else ""


def _shortest_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """The labels that fit in the trace. The shortest are the likeliest to be in a policy's selector."""
    kept, remaining = {}, _MAX_LABEL_CHARACTERS
    for name, value in sorted(labels.items(), key=lambda pair: len("".join(pair))):
        if (remaining := remaining - len(name + value)) >= 0:
            kept[name] = value
    return kept

"""Gathers what the simulator will need of one attempt, beside its event log."""

import asyncio
import hashlib
import logging
from collections import deque
from collections.abc import Mapping
from random import Random

import msgspec

from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.core import Pod, PodMetadata, SchedulingConstraints
from elbowroom.api.diagnosis import DiagnosisStatus
from elbowroom.controller import diagnosis_status
from elbowroom.controller.context import Context
from elbowroom.scheduling.contention import ResourceProfile
from elbowroom.scheduling.placement.node_fit import may_run_on
from elbowroom.scheduling.placement.rollout import RolloutDecision, is_in_rollout
from elbowroom.simulation.recording import MAX_UNUSED_NODES
from elbowroom.simulation.trace import DriverPlacement, ExecutorPlacement, RunEnvironment

_LEAD_SECONDS = 30  # Two readings, which decide a node's labels when the application arrives.
_LABEL_CHARACTERS = 600
_DRIVER_READINGS = 32

logger = logging.getLogger(__name__)


class TraceRecorder:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._standing: RolloutDecision | None = None  # As it began, like the next two.
        self._may_move = False
        self._appetite: ResourceProfile | None = None
        self._executor: Pod | None = None
        self._driver: Pod | None = None
        self._driver_cpu: deque[float] = deque(maxlen=_DRIVER_READINGS)
        self._drawn: set[str] = set()

    def see(
        self, application: Application, standing: RolloutDecision, executors: Mapping[int, Pod], is_working: bool
    ) -> None:
        state = self._context.state
        if not self._executor:
            moves, profile = (
                state.policy(application.namespace, application.labels).spec.moves,
                state.profile(application),
            )
            self._standing = standing
            self._may_move = standing.is_steered and moves.enabled and is_in_rollout(application, moves.percent)
            self._appetite = state.appetite(application) if profile and profile.status.demand else None
            self._executor = next(iter(executors.values()), None)
        self._drawn |= {str(number) for number, pod in executors.items() if self._is_on_its_lot(pod)}
        self._driver = self._context.pods.get(application.driver_pod, application.namespace) or self._driver
        if is_working and self._driver:
            self._driver_cpu.append(self._context.nodes.cores_used_by(self._driver))

    async def traced(
        self, status: DiagnosisStatus, application: Application, pods: PodEvidence, now: float
    ) -> DiagnosisStatus:
        """A fault here must not keep the attempt from ending."""
        try:
            if circumstances := self._circumstances(application, pods, now):
                return await asyncio.to_thread(diagnosis_status.with_trace, status, circumstances)
        except Exception:
            logger.exception("tracing %s/%s", application.namespace, application.name)
        return status

    def _circumstances(self, application: Application, pods: PodEvidence, now: float) -> RunEnvironment | None:
        """None for an attempt that was never seen to run."""
        sizing, executor = application.sizing, self._executor or Pod(metadata=PodMetadata())
        if isinstance(sizing, str) or not (self._standing and pods.driver):
            return None
        origin = int(min(application.submitted or now, pods.driver.created))
        was_held = application.annotations.get(names.ADMISSION, "").startswith("released after")
        held = max(origin - (application.created or origin), 0) if was_held and application.is_first_attempt else 0
        placed = sorted((one for one in pods.executors if one.node), key=lambda one: one.created)
        own = dict.fromkeys(filter(None, [pods.driver.node, *(one.node for one in placed)]))
        nodes = {node.metadata.name: node for node in self._context.state.nodes.values()}
        usable = {name for name, node in nodes.items() if may_run_on(node, application.constraints)}
        others = sorted(usable.difference(own))
        usable.update(one.node for one in placed)
        sampled = Random(application.uid).sample(others, min(len(others), MAX_UNUSED_NODES))
        start = int(origin - held - _LEAD_SECONDS)
        seen = [one for name in (*own, *sampled) if (one := self._context.nodes.chronicle.seen(name, start, origin))]
        places = {one.name: place for place, one in enumerate(seen)}
        return RunEnvironment(
            submitted=origin,
            until=int(now) - origin,
            held_seconds=held,
            hold_obstacle=application.suspension.hold_blocker,
            is_steered=self._standing.is_steered,
            may_move=self._may_move,
            scheduler=(executor.spec.scheduler_name or application.scheduler).replace("default-scheduler", "")[:63],
            labels=_some(application.labels),
            deadline_seconds=application.user_annotations.deadline_seconds,
            is_ignored=application.user_annotations.ignore,
            sizing=sizing,
            resilience=application.resilience,
            profile=self._appetite,
            grace_seconds=executor.spec.termination_grace_period_seconds,
            asks_not_to_be_disrupted=executor.asks_not_to_be_disrupted,
            is_tied=executor.spec.depends_on_other_pods,
            pool=_pool(application.constraints),
            usable_nodes=len(usable),
            driver=DriverPlacement(
                node=places.get(pods.driver.node),
                waited=max((pods.driver.scheduled or 0) - pods.driver.created, 0),
                cpu_request=self._driver.cpu_request if self._driver else 0,
                memory_request=self._driver.memory_request if self._driver else 0,
                cpu=round(sorted(self._driver_cpu or [0])[len(self._driver_cpu) // 4], 2),  # Its start lingers in them.
            ),
            executors=[
                ExecutorPlacement(
                    id=(one.executor or "")[:20],
                    node=places[one.node],
                    created=int(one.created) - origin,
                    scheduled=int(one.scheduled or one.created) - origin,
                    was_placed_at_random=one.executor in self._drawn,
                )
                for one in placed
                if one.node in places
            ],
            nodes=[msgspec.structs.replace(one, is_usable=one.name in usable) for one in seen],
        )

    def _is_on_its_lot(self, pod: Pod) -> bool:
        """Its own preferences, or a full node, may have overruled the draw."""
        lot, node = pod.metadata.labels.get(names.PLACED_AT_RANDOM), self._context.state.nodes.get(pod.spec.node_name)
        return bool(lot and node and node.metadata.labels.get(names.LOT) == lot)


def _pool(constraints: SchedulingConstraints) -> str:
    rules = constraints.node_rules
    return hashlib.sha256(msgspec.json.encode(rules, order="sorted")).hexdigest()[:8] if any(rules) else ""


def _some(labels: Mapping[str, str]) -> dict[str, str]:
    """The shortest, which are the likeliest to be in a policy's selector."""
    kept, room = {}, _LABEL_CHARACTERS
    for name, value in sorted(labels.items(), key=lambda pair: len("".join(pair))):
        if (room := room - len(name + value)) >= 0:
            kept[name] = value
    return kept

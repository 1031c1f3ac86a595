"""What the controller's parts share."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import aiohttp
from msgspec import Struct

from elbowroom.analysis.interference.detector import load_detector
from elbowroom.api import names
from elbowroom.api.diagnosis import DiagnosisDigest
from elbowroom.controller.eviction_budget import EvictionBudget
from elbowroom.controller.log_reader import LogReader
from elbowroom.controller.node_controller import NodeReconciler
from elbowroom.controller.node_usage import UsageCollector
from elbowroom.controller.pod_tracker import PodTracker, decode_observation
from elbowroom.controller.polling import PollBudget
from elbowroom.kube.kubelet import KubeletAccess, KubeletClient
from elbowroom.kube.pods import PodInformer
from elbowroom.kube.state import ClusterState

# MERGED: What the controller is told on its command line.


class ControllerOptions(Struct, frozen=True, kw_only=True):
    namespace: str  # Elbowroom's own.
    host: str | None
    port: int
    access: KubeletAccess
    poll_seconds: float
    excluded: frozenset[str]
    watched: frozenset[str]  # Empty for all.
    identity: str
    lease_seconds: int
    webhook_host: str | None  # Where the controller makes the certificate.
    certificate_seconds: float

    def covers(self, namespace: str) -> bool:
        is_left_out = namespace == self.namespace or namespace in self.excluded
        return not is_left_out and (namespace in self.watched or not self.watched)


OPENINGS_AT_ONCE = 8  # At a start, every attempt asks for its diagnosis.


class Context:
    def __init__(
        self,
        state: ClusterState,
        kubelets: KubeletClient,
        drivers: aiohttp.ClientSession,
        settings: ControllerOptions,
    ) -> None:
        self.state = state
        self.cluster = state.cluster
        self.drivers = drivers
        self.poll_seconds = settings.poll_seconds
        self.covers = settings.covers
        self.pace = PollBudget()
        self.openings = asyncio.Semaphore(OPENINGS_AT_ONCE)
        self.detecting = ThreadPoolExecutor(1, "detector")  # More would only take turns, and starve the event loop.
        self.pods = state.keep(PodInformer(state.cluster))
        self.fates = PodTracker()
        state.nodes.listen(self.fates.see_node)
        state.cache(names.POD, decode_observation, labelSelector=names.SPARK_ROLE).listen(self.fates.see_pod)
        self.diagnoses = state.cache(names.SPARK_DIAGNOSIS, DiagnosisDigest.model_validate_json)
        self.ledger = EvictionBudget(self.diagnoses)
        self.usage = UsageCollector(state, kubelets, self.poll_seconds, self.pace)
        self.nodes = NodeReconciler(state, self.pods, kubelets, self.usage, self.ledger)
        self.detector = load_detector()
        self.logs = LogReader()

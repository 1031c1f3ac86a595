"""The controller's options, and the caches, clients and budgets that its reconcilers share."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import aiohttp
from msgspec import Struct

from elbowroom.analysis.interference.detector import load_detector
from elbowroom.api import names
from elbowroom.api.core import ResourceQuota
from elbowroom.api.diagnosis_digest import decode_digest
from elbowroom.api.features import Feature
from elbowroom.controller.log_reader import LogReader
from elbowroom.controller.node_controller import NodeReconciler
from elbowroom.controller.node_usage import UsageCollector
from elbowroom.controller.pod_tracker import PodTracker, decode_observation
from elbowroom.controller.polling import PollBudget, PollQueue
from elbowroom.controller.remedy_budget import RemedyBudget
from elbowroom.controller.resize_controller import ResizeReconciler
from elbowroom.controller.worker import Worker
from elbowroom.kube.clock import Clock
from elbowroom.kube.informer import Informer, decoder_for
from elbowroom.kube.kubelet import KubeletAccess, KubeletClient
from elbowroom.kube.label_probe import NodeLabelProbe
from elbowroom.kube.pods import PodInformer
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.admission.assessor import Assessor


class ControllerOptions(Struct, frozen=True, kw_only=True):
    """The controller's command-line options."""

    namespace: str  # Where Elbowroom is installed.
    host: str | None
    port: int
    access: KubeletAccess
    poll_seconds: float
    excluded: frozenset[str]
    watched: frozenset[str]  # Empty means every namespace.
    identity: str
    lease_seconds: int
    webhook_host: str | None  # Set if the controller issues the webhook's certificate.
    certificate_seconds: float
    kubelet_account: str | None = None  # The service account whose token kubelets are sent.
    kubelet_ca: tuple[str, str] | None = None  # The namespace and name of a ConfigMap.
    disabled: frozenset[Feature] = frozenset()

    def covers(self, namespace: str) -> bool:
        """Whether the controller acts in this namespace."""
        is_excluded = namespace == self.namespace or namespace in self.excluded
        return not is_excluded and (namespace in self.watched or not self.watched)


class Context:
    def __init__(
        self,
        state: ClusterState,
        kubelets: KubeletClient,
        driver_session: aiohttp.ClientSession,
        options: ControllerOptions,
        clock: Clock,
    ) -> None:
        self.state = state
        self.cluster = state.cluster
        self.driver_session = driver_session
        self.clock = clock
        self.poll_seconds = options.poll_seconds
        self.covers = options.covers
        self.disabled = options.disabled
        self.assessor = Assessor(state)

        self.diagnoses = state.watch_custom(names.SPARK_DIAGNOSIS, decode_digest)
        self.pods = state.add(PodInformer(state.cluster))
        self.driver_log_reads = asyncio.Semaphore(8)  # Each can take tens of megabytes for a moment.
        self.pod_tracker = PodTracker(clock)
        spark_pods = state.add(Informer(state.cluster, names.POD, decode_observation, labelSelector=names.SPARK_ROLE))
        spark_pods.add_listener(self.pod_tracker.on_pod)
        state.nodes.add_listener(self.pod_tracker.on_node)

        self.poll_budget = PollBudget()
        self.poll_queue = PollQueue()
        self.remedy_budget = RemedyBudget(self.diagnoses)
        self.usage = UsageCollector(
            state, self.pods, kubelets, self.poll_seconds, self.poll_budget, self.poll_queue, clock
        )
        self.nodes = NodeReconciler(
            state, self.pods, kubelets, self.usage, self.remedy_budget, self.poll_seconds, clock
        )
        self.label_probe = NodeLabelProbe(state, clock, is_enabled=Feature.STEERING not in self.disabled)
        quotas = Informer(state.cluster, names.RESOURCE_QUOTA, decoder_for(ResourceQuota))
        if Feature.RESIZES not in self.disabled:
            state.add(quotas)
        self.resizes = ResizeReconciler(state, self.pods, quotas, self.usage, clock)

        self.detector = load_detector()
        self.detector_thread = ThreadPoolExecutor(1, "detector")  # More threads would starve the event loop of the GIL.
        self.worker = Worker()
        self.logs = LogReader(self.worker)

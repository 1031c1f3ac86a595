"""What the controller's parts share."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import aiohttp

from elbowroom.analysis.interference.detector import load_detector
from elbowroom.api import names
from elbowroom.api.diagnosis import DiagnosisDigest
from elbowroom.controller.fates import Fates
from elbowroom.controller.ledger import Ledger
from elbowroom.controller.log_reader import LogReader
from elbowroom.controller.nodes import NodeWatcher
from elbowroom.controller.pace import Pace
from elbowroom.controller.settings import Settings
from elbowroom.controller.sightings import decode_sighting
from elbowroom.controller.usage import UsageWatcher
from elbowroom.kube.kubelets import Kubelets
from elbowroom.kube.pods import PodCache
from elbowroom.kube.state import ClusterState

OPENINGS_AT_ONCE = 8  # At a start, every attempt asks for its diagnosis.


class Context:
    def __init__(
        self,
        state: ClusterState,
        kubelets: Kubelets,
        drivers: aiohttp.ClientSession,
        settings: Settings,
    ) -> None:
        self.state = state
        self.cluster = state.cluster
        self.drivers = drivers
        self.poll_seconds = settings.poll_seconds
        self.covers = settings.covers
        self.pace = Pace()
        self.openings = asyncio.Semaphore(OPENINGS_AT_ONCE)
        self.detecting = ThreadPoolExecutor(1, "detector")  # More would only take turns, and starve the event loop.
        self.pods = state.keep(PodCache(state.cluster))
        self.fates = Fates()
        state.nodes.listen(self.fates.see_node)
        state.cache(names.POD, decode_sighting, labelSelector=names.SPARK_ROLE).listen(self.fates.see_pod)
        self.diagnoses = state.cache(names.SPARK_DIAGNOSIS, DiagnosisDigest.model_validate_json)
        self.ledger = Ledger(self.diagnoses)
        self.usage = UsageWatcher(state, kubelets, self.poll_seconds, self.pace)
        self.nodes = NodeWatcher(state, self.pods, kubelets, self.usage, self.ledger)
        self.detector = load_detector()
        self.logs = LogReader()

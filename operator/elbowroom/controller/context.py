"""What the controller's parts share."""

import asyncio

import aiohttp

from elbowroom.api import names
from elbowroom.api.diagnosis import DiagnosisDigest
from elbowroom.controller.nodes import NodeWatcher
from elbowroom.kube.kubelets import Kubelets
from elbowroom.kube.pods import PodCache
from elbowroom.kube.state import ClusterState


class Context:
    def __init__(
        self, state: ClusterState, kubelets: Kubelets, drivers: aiohttp.ClientSession, poll_seconds: float
    ) -> None:
        self.state = state
        self.cluster = state.cluster
        self.drivers = drivers
        self.poll_seconds = poll_seconds
        self.pods = state.keep(PodCache(state.cluster))
        self.diagnoses = state.cache(names.SPARK_DIAGNOSIS, DiagnosisDigest.model_validate_json)
        self.nodes = NodeWatcher(state, self.pods, kubelets)
        self.log_readers = asyncio.Semaphore(2)  # A large log takes seconds of CPU and many megabytes.

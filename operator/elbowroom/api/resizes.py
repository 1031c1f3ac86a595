"""The record of the in-place resizes that are in effect, which the controller keeps in a ConfigMap.

It is written before a pod is changed, so that the next controller, `elbowroom pause` or the uninstall hook can restore
the pod.
"""

import math
from typing import Literal

import msgspec
from msgspec import Struct

from elbowroom.api.core import Container, Pod, View, quantity

RESIZES_KEY = "resizes.json"
MAX_ACTIVE_RESIZES = 500  # This keeps the ConfigMap well under its limit of 1 MiB.


class CpuResources(Struct, frozen=True):
    """A container's CPU request and limit, in cores."""

    request: float
    limit: float | None = None

    @classmethod
    def of(cls, container: Container) -> "CpuResources":
        requests, limits = container.resources.requests, container.resources.limits
        return cls(round(quantity(requests, "cpu"), 3), round(quantity(limits, "cpu"), 3) or None)

    @property
    def ceiling(self) -> float:
        return self.limit or math.inf


class ContainerResize(Struct, frozen=True, kw_only=True):
    """A change to one container's CPU."""

    namespace: str
    pod: str
    uid: str
    container: str
    before: CpuResources  # What is restored.
    after: CpuResources

    @classmethod
    def of(cls, pod: Pod, container: Container, after: CpuResources) -> "ContainerResize":
        metadata = pod.metadata
        return cls(
            namespace=metadata.namespace,
            pod=metadata.name,
            uid=metadata.uid,
            container=container.name,
            before=CpuResources.of(container),
            after=after,
        )

    @property
    def borrowed(self) -> float:
        """The request that the container gave up to make room."""
        return round(max(self.before.request - self.after.request, 0), 3)

    @property
    def is_cap(self) -> bool:
        return self.after.ceiling < self.before.ceiling

    def current(self, pod: Pod | None) -> CpuResources | None:
        """The container's resources in this pod, or None if it is another pod with the same name."""
        containers = pod.spec.containers if pod and pod.metadata.uid == self.uid else []
        return next((CpuResources.of(found) for found in containers if found.name == self.container), None)


class ActiveResize(Struct, frozen=True, kw_only=True):
    """All that has been changed for the sake of one executor: in its own pod, and in others on its node."""

    namespace: str
    pod: str
    node: str
    node_cores: float
    time: float  # Of the latest change.
    changes: list[ContainerResize]


class ActiveResizes(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    executors: dict[str, ActiveResize] = {}  # By the uid of the executor's pod.


class _ConfigMap(View):
    data: dict[str, str] = {}


def decode_active_resizes(config_map: bytes) -> dict[str, ActiveResize]:
    text = msgspec.json.decode(config_map, type=_ConfigMap).data.get(RESIZES_KEY, "{}")
    return msgspec.json.decode(text, type=ActiveResizes).executors

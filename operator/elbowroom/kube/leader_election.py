"""Leader election through a Lease. Expiry is timed on this process's own clock, so clock skew does not matter."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

import msgspec

from elbowroom.api import names
from elbowroom.api.core import MetadataView, View
from elbowroom.kube.client import TRANSIENT_ERRORS, KubeClient, resource_path
from elbowroom.kube.retry import report_error
from elbowroom.kube.serving import run_until_first_exits

RENEWALS_PER_LEASE = 6
_WRITE_FRACTION = 2 / 3  # The leader writes for this much of the lease's duration. The rest is for writes in flight.

logger = logging.getLogger(__name__)


class _Spec(View):
    holder_identity: str = ""
    lease_duration_seconds: int = 0


class _Lease(View):
    metadata: MetadataView
    spec: _Spec = msgspec.field(default_factory=_Spec)


class LeaderElection:
    """Elects the one controller replica that acts. It needs a client of its own, so that a renewal never queues behind
    other requests."""

    def __init__(self, cluster: KubeClient, namespace: str, identity: str, lease_seconds: int) -> None:
        self._cluster = cluster
        self._namespace = namespace
        self._identity = identity
        self._lease_seconds = lease_seconds
        self._held_until = 0.0
        self._observed = "", 0.0  # The Lease's resource version, and when it was first seen.

    def is_held(self) -> bool:
        return time.monotonic() < self._held_until

    async def lead(self, work: Callable[[], Awaitable[object]]) -> None:
        """Waits to become the leader, then runs `work` until another replica takes over. An unreachable API server does
        not end it."""
        while not await self._acquire_or_renew():  # noqa: ASYNC110
            await asyncio.sleep(self._lease_seconds / RENEWALS_PER_LEASE / 2)
        logger.info("Became the leader as %s", self._identity)
        try:
            await run_until_first_exits(work(), self._renew())
        finally:
            self._held_until = 0
            await self._release()

    async def _renew(self) -> None:
        while await self._acquire_or_renew() is not False:  # noqa: ASYNC110
            await asyncio.sleep(self._lease_seconds / RENEWALS_PER_LEASE)
        self._held_until = 0
        logger.warning("Lost the leader lease to another controller")

    async def _acquire_or_renew(self) -> bool | None:
        """Returns whether this replica holds the lease, or None if the API server did not answer."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(self._lease_seconds / 3):
                lease = await self._read()
                if lease and self._is_held_by_another(lease):
                    return False
                await self._write(lease, self._identity)
        except TRANSIENT_ERRORS as error:
            report_error("leader_election", "acquire or renew the leader lease", error)
            return None
        self._held_until = began + _WRITE_FRACTION * self._lease_seconds
        return True

    def _is_held_by_another(self, lease: _Lease) -> bool:
        if self._observed[0] != lease.metadata.resource_version:
            self._observed = lease.metadata.resource_version, time.monotonic()
        has_expired = time.monotonic() - self._observed[1] > lease.spec.lease_duration_seconds
        return lease.spec.holder_identity not in ("", self._identity) and not has_expired

    async def _release(self) -> None:
        """Gives up the lease, so that the next leader need not wait for it to expire."""
        with contextlib.suppress(*TRANSIENT_ERRORS):
            async with asyncio.timeout(2):
                if (lease := await self._read()) and lease.spec.holder_identity == self._identity:
                    await self._write(lease, "")

    async def _read(self) -> _Lease | None:
        body = await self._cluster.find(resource_path(names.LEASE, self._namespace, names.LEADER_LEASE))
        return msgspec.json.decode(body, type=_Lease) if body else None

    async def _write(self, lease: _Lease | None, holder: str) -> None:
        """Writes the Lease. A PUT without a resource version creates it only if it is absent and, unlike a POST, lets
        RBAC restrict the creation to one name."""
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        metadata = {"name": names.LEADER_LEASE, "resourceVersion": lease.metadata.resource_version if lease else ""}
        spec = {"holderIdentity": holder, "leaseDurationSeconds": self._lease_seconds, "renewTime": now}
        await self._cluster.replace(
            resource_path(names.LEASE, self._namespace, names.LEADER_LEASE), {"metadata": metadata, "spec": spec}
        )

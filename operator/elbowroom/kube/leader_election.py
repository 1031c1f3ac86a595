"""Elects the one controller that acts, through a Lease. Only this process's own clock is trusted."""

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
from elbowroom.kube.serving import run_until_first_exits

RENEWALS_IN_A_TERM = 6
_SAFE_SHARE = 2 / 3  # Of a term. The rest is for writes that are on their way.

logger = logging.getLogger(__name__)


class _Spec(View):
    holder_identity: str = ""
    lease_duration_seconds: int = 0


class _Lease(View):
    metadata: MetadataView
    spec: _Spec = msgspec.field(default_factory=_Spec)


class LeaderElection:
    """`cluster` must be its own, so that a renewal never queues behind other requests."""

    def __init__(self, cluster: KubeClient, namespace: str, identity: str, term_seconds: int) -> None:
        self._cluster = cluster
        self._namespace = namespace
        self._identity = identity
        self._term_seconds = term_seconds
        self._held_until = 0.0
        self._seen = "", 0.0  # The Lease's version, and since when.

    def is_held(self) -> bool:
        return time.monotonic() < self._held_until

    async def lead(self, work: Callable[[], Awaitable[object]]) -> None:
        """Waits for its turn, and returns once another has taken over. An API server that is away ends nothing."""
        while not await self._claim():  # noqa: ASYNC110
            await asyncio.sleep(self._term_seconds / RENEWALS_IN_A_TERM / 2)
        logger.info("leading, as %s", self._identity)
        try:
            await run_until_first_exits(work(), self._renew())
        finally:
            self._held_until = 0
            await self._step_down()

    async def _renew(self) -> None:
        while await self._claim() is not False:  # noqa: ASYNC110
            await asyncio.sleep(self._term_seconds / RENEWALS_IN_A_TERM)
        self._held_until = 0
        logger.warning("another controller has taken over")

    async def _claim(self) -> bool | None:
        """None where the API server did not say."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(self._term_seconds / 3):
                lease = await self._read()
                if lease and self._is_anothers(lease):
                    return False
                await self._write(lease, self._identity)
        except TRANSIENT_ERRORS as error:
            logger.warning("claiming the lease: %r", error)
            return None
        self._held_until = began + _SAFE_SHARE * self._term_seconds
        return True

    def _is_anothers(self, lease: _Lease) -> bool:
        if self._seen[0] != lease.metadata.resource_version:
            self._seen = lease.metadata.resource_version, time.monotonic()
        has_lapsed = time.monotonic() - self._seen[1] > lease.spec.lease_duration_seconds
        return lease.spec.holder_identity not in ("", self._identity) and not has_lapsed

    async def _step_down(self) -> None:
        """So that the next need not wait for the term to end."""
        with contextlib.suppress(*TRANSIENT_ERRORS):
            async with asyncio.timeout(2):
                if (lease := await self._read()) and lease.spec.holder_identity == self._identity:
                    await self._write(lease, "")

    async def _read(self) -> _Lease | None:
        body = await self._cluster.find(resource_path(names.LEASE, self._namespace, names.LEADER_LEASE))
        return msgspec.json.decode(body, type=_Lease) if body else None

    async def _write(self, lease: _Lease | None, holder: str) -> None:
        """A PUT with no version makes a Lease only where there is none. Like this, the right to make it has a name."""
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        metadata = {"name": names.LEADER_LEASE, "resourceVersion": lease.metadata.resource_version if lease else ""}
        spec = {"holderIdentity": holder, "leaseDurationSeconds": self._term_seconds, "renewTime": now}
        await self._cluster.replace(
            resource_path(names.LEASE, self._namespace, names.LEADER_LEASE), {"metadata": metadata, "spec": spec}
        )

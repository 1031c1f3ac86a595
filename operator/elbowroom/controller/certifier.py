"""Keeps the webhook's certificate in its Secret, and the API server's trust in it.

The chart holds neither, so rendering it again changes nothing.
"""

import asyncio
import logging
import time
from collections.abc import Mapping

import msgspec

from elbowroom.api import names
from elbowroom.kube.cache import Cache, view_of
from elbowroom.kube.certificates import Keys, Secret, renewed
from elbowroom.kube.client import TROUBLE, path_of
from elbowroom.kube.state import ClusterState
from elbowroom.kube.webhooks import WebhookConfiguration

_LONGEST_SETTLING_SECONDS = 600
_CHECK_SECONDS = 0.5

logger = logging.getLogger(__name__)


class Certifier:
    def __init__(
        self, state: ClusterState, hooks: Mapping[str, Cache[WebhookConfiguration]], host: str, life_seconds: float
    ) -> None:
        self._state = state
        self._host = host
        self._life_seconds = life_seconds
        ours = f"metadata.name={names.CERTIFICATE_SECRET}"
        self._secrets = state.cache(names.SECRET, view_of(Secret), state.own_namespace, fieldSelector=ours)
        self._hooks = hooks
        self._last_distrust = time.time()

    async def run(self) -> None:
        await asyncio.gather(self._secrets.synced.wait(), *(one.synced.wait() for one in self._hooks.values()))
        while True:
            try:
                await self._step(time.time())
            except TROUBLE as error:
                logger.warning("keeping the certificate: %r", error)
                await asyncio.sleep(10 * _CHECK_SECONDS)
            await asyncio.sleep(_CHECK_SECONDS)

    async def _step(self, now: float) -> None:
        secret = self._secrets.get(names.CERTIFICATE_SECRET, self._state.own_namespace)
        keys = secret.data if secret else Keys()
        if keys.trusted:
            await self._spread(keys.bundle, now)
        is_trusted = now - self._last_distrust > min(self._life_seconds / 10, _LONGEST_SETTLING_SECONDS)
        if (later := renewed(keys, self._host, self._life_seconds, now, is_trusted=is_trusted)) != keys:
            await self._save(later, secret)
            self._last_distrust = now

    async def _spread(self, bundle: str, now: float) -> None:
        for name, cache in self._hooks.items():
            hooks = configuration.webhooks if (configuration := cache.get(name)) else ()
            if any(hook.client_config.ca_bundle != bundle for hook in hooks):
                self._last_distrust = now
                trusting = [{"name": hook.name, "clientConfig": {"caBundle": bundle}} for hook in hooks]
                await self._state.cluster.merge_by_key(
                    path_of(names.MUTATING_WEBHOOK_CONFIGURATION, name=name), {"webhooks": trusting}
                )

    async def _save(self, keys: Keys, secret: Secret | None) -> None:
        path, data = (
            path_of(names.SECRET, self._state.own_namespace, names.CERTIFICATE_SECRET),
            msgspec.to_builtins(keys),
        )
        if secret:
            whole = dict.fromkeys(secret.data.__struct_encode_fields__) | data
            metadata = {"resourceVersion": secret.metadata.resource_version}
            await self._state.cluster.merge(path, {"metadata": metadata, "data": whole})
        else:
            body = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": names.CERTIFICATE_SECRET}, "data": data}
            await self._state.cluster.apply(path, body | {"type": "kubernetes.io/tls"})
        logger.info("the webhook's certificate has been %s", "renewed" if secret else "made")

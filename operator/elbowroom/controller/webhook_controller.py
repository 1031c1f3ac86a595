"""Keeps the webhook's certificate in its Secret, and the API server's trust in it.

The chart holds neither, so rendering it again changes nothing.
"""

import asyncio
import logging
import time
from collections.abc import Mapping

import msgspec

from elbowroom.api import names
from elbowroom.kube.certificates import TlsSecret, TlsSecretData, rotate
from elbowroom.kube.client import TRANSIENT_ERRORS, ApiError, KubeClient, resource_path
from elbowroom.kube.informer import Informer, decoder_for
from elbowroom.kube.state import ClusterState
from elbowroom.kube.webhook_config import WebhookConfiguration, new_secret_path

_LONGEST_SETTLING_SECONDS = 600
_ROTATE_SECONDS = 0.5

logger = logging.getLogger(__name__)


class CertificateRotator:
    def __init__(
        self, state: ClusterState, hooks: Mapping[str, Informer[WebhookConfiguration]], host: str, life_seconds: float
    ) -> None:
        self._state = state
        self._host = host
        self._life_seconds = life_seconds
        ours = f"metadata.name={names.CERTIFICATE_SECRET}"
        self._secrets = state.cache(names.SECRET, decoder_for(TlsSecret), state.own_namespace, fieldSelector=ours)
        self._hooks = hooks
        self._last_distrust = time.time()

    async def run(self) -> None:
        await asyncio.gather(self._secrets.synced.wait(), *(one.synced.wait() for one in self._hooks.values()))
        while True:
            try:
                await self._step(time.time())
            except TRANSIENT_ERRORS as error:
                logger.warning("keeping the certificate: %r", error)
                await asyncio.sleep(10 * _ROTATE_SECONDS)
            await asyncio.sleep(_ROTATE_SECONDS)

    async def _step(self, now: float) -> None:
        secret = self._secrets.get(names.CERTIFICATE_SECRET, self._state.own_namespace)
        keys = secret.data if secret else TlsSecretData()
        if keys.trusted:
            await self._spread(keys.bundle, now)
        is_trusted = now - self._last_distrust > min(self._life_seconds / 10, _LONGEST_SETTLING_SECONDS)
        if (later := rotate(keys, self._host, self._life_seconds, now, is_trusted=is_trusted)) != keys:
            await self._save(later, secret)
            self._last_distrust = now

    async def _spread(self, bundle: str, now: float) -> None:
        for name, cache in self._hooks.items():
            hooks = configuration.webhooks if (configuration := cache.get(name)) else ()
            if any(hook.client_config.ca_bundle != bundle for hook in hooks):
                self._last_distrust = now
                trusting = [{"name": hook.name, "clientConfig": {"caBundle": bundle}} for hook in hooks]
                await self._state.cluster.merge_by_key(
                    resource_path(names.MUTATING_WEBHOOK_CONFIGURATION, name=name), {"webhooks": trusting}
                )

    async def _save(self, keys: TlsSecretData, secret: TlsSecret | None) -> None:
        path, data = (
            resource_path(names.SECRET, self._state.own_namespace, names.CERTIFICATE_SECRET),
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


# MERGED: Gives each webhook configuration a secret path, and leaves one that it already has.
# MERGED: The chart renders no path, so applying it again neither removes this one nor conflicts with it.

_CHECK_SECONDS = 0.5
_RETRY_SECONDS = 5

logger = logging.getLogger(__name__)


async def keep_secret_paths(cluster: KubeClient, configurations: Mapping[str, Informer[WebhookConfiguration]]) -> None:
    while True:
        pause = _CHECK_SECONDS
        for name, cache in configurations.items():
            try:
                if configuration := cache.get(name):
                    await _set_missing_paths(cluster, configuration)
            except TRANSIENT_ERRORS as error:
                # A conflict only means that the cache is about to deliver a newer version.
                if not (isinstance(error, ApiError) and error.status == 409):
                    logger.warning("setting the secret path of %s: %r", name, error)
                    pause = _RETRY_SECONDS
        await asyncio.sleep(pause)


async def _set_missing_paths(cluster: KubeClient, configuration: WebhookConfiguration) -> None:
    name = configuration.metadata.name
    patches = [
        {"name": webhook.name, "clientConfig": webhook.client_config.path_patch(new_secret_path(name))}
        for webhook in configuration.webhooks
        if not webhook.client_config.secret_path
    ]
    if patches:
        # Without the precondition, a cache that lags would have a path replaced just after it came into use.
        precondition = {"resourceVersion": configuration.metadata.resource_version}
        await cluster.merge_by_key(
            resource_path(names.MUTATING_WEBHOOK_CONFIGURATION, name=name),
            {"metadata": precondition, "webhooks": patches},
        )
        logger.info("gave %s a new secret path", name)

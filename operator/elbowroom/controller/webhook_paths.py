"""Gives each webhook configuration a secret path, and leaves one that it already has.

The chart renders no path, so applying it again neither removes this one nor conflicts with it.
"""

import asyncio
import logging
from collections.abc import Mapping

from elbowroom.api import names
from elbowroom.kube.cache import Cache
from elbowroom.kube.client import TROUBLE, ApiError, Cluster, path_of
from elbowroom.kube.webhooks import WebhookConfiguration, new_secret_path

_CHECK_SECONDS = 0.5
_RETRY_SECONDS = 5

logger = logging.getLogger(__name__)


async def keep_secret_paths(cluster: Cluster, configurations: Mapping[str, Cache[WebhookConfiguration]]) -> None:
    while True:
        pause = _CHECK_SECONDS
        for name, cache in configurations.items():
            try:
                if configuration := cache.get(name):
                    await _set_missing_paths(cluster, configuration)
            except TROUBLE as error:
                # A conflict only means that the cache is about to deliver a newer version.
                if not (isinstance(error, ApiError) and error.status == 409):
                    logger.warning("setting the secret path of %s: %r", name, error)
                    pause = _RETRY_SECONDS
        await asyncio.sleep(pause)


async def _set_missing_paths(cluster: Cluster, configuration: WebhookConfiguration) -> None:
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
            path_of(names.MUTATING_WEBHOOK_CONFIGURATION, name=name), {"metadata": precondition, "webhooks": patches}
        )
        logger.info("gave %s a new secret path", name)

"""The certificate that the webhook serves, which changes without a restart or a dropped connection."""

import asyncio
import logging
import ssl
import tempfile
from collections.abc import Callable
from pathlib import Path

from prometheus_client import Gauge

from elbowroom.api import names
from elbowroom.kube.cache import view_of
from elbowroom.kube.certificates import Keys, Secret, expiry_of
from elbowroom.kube.state import ClusterState

_CHECK_SECONDS = 0.5
_EXPIRY = Gauge("elbowroom_certificate_expiry_timestamp_seconds", "When the certificate that is served ends.")

logger = logging.getLogger(__name__)


class Tls:
    def __init__(self, source: Callable[[], Keys]) -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._source = source
        self._tried = Keys()
        self._is_loaded = False

    def lacking(self) -> list[str]:
        return [] if self._is_loaded else ["a certificate"]

    async def follow(self) -> None:
        while True:
            try:
                if (keys := self._source()).certificate and keys != self._tried:
                    self._tried = keys
                    self._load(keys)
            except (OSError, ValueError) as error:
                logger.warning("not taking up a new certificate: %s", error)
            await asyncio.sleep(_CHECK_SECONDS)

    def _load(self, keys: Keys) -> None:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(keys.certificate + b"\n" + keys.key)
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(file.name)  # A bad pair would spoil ours.
            self.context.load_cert_chain(file.name)
        self._is_loaded = True
        _EXPIRY.set(expiry_of(keys.certificate))


def from_folder(folder: Path) -> Callable[[], Keys]:
    return lambda: Keys((folder / "tls.crt").read_bytes(), (folder / "tls.key").read_bytes())


def from_secret(state: ClusterState, name: str) -> Callable[[], Keys]:
    """A watch hears at once, where a mounted Secret can lag by minutes."""
    secrets = state.cache(names.SECRET, view_of(Secret), state.own_namespace, fieldSelector=f"metadata.name={name}")
    return lambda: next((one.data for one in secrets.values()), Keys())

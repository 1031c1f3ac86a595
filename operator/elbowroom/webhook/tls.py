"""The certificate that the webhook serves, which changes without a restart or a dropped connection."""

import asyncio
import logging
import ssl
import tempfile
from collections.abc import Callable
from pathlib import Path

from prometheus_client import Gauge

from elbowroom.api import names
from elbowroom.kube.certificates import TlsSecret, TlsSecretData, expiry_time
from elbowroom.kube.informer import decoder_for
from elbowroom.kube.state import ClusterState

_CHECK_SECONDS = 0.5
_EXPIRY = Gauge("elbowroom_certificate_expiry_timestamp_seconds", "When the certificate that is served ends.")

logger = logging.getLogger(__name__)


class CertificateReloader:
    def __init__(self, source: Callable[[], TlsSecretData]) -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._source = source
        self._tried = TlsSecretData()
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

    def _load(self, keys: TlsSecretData) -> None:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(keys.certificate + b"\n" + keys.key)
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(file.name)  # A bad pair would spoil ours.
            self.context.load_cert_chain(file.name)
        self._is_loaded = True
        _EXPIRY.set(expiry_time(keys.certificate))


def from_folder(folder: Path) -> Callable[[], TlsSecretData]:
    return lambda: TlsSecretData((folder / "tls.crt").read_bytes(), (folder / "tls.key").read_bytes())


def from_secret(state: ClusterState, name: str) -> Callable[[], TlsSecretData]:
    """A watch hears at once, where a mounted Secret can lag by minutes."""
    secrets = state.cache(
        names.SECRET, decoder_for(TlsSecret), state.own_namespace, fieldSelector=f"metadata.name={name}"
    )
    return lambda: next((one.data for one in secrets.values()), TlsSecretData())

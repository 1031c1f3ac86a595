"""Reloads the webhook's serving certificate without a restart or a dropped connection."""

import asyncio
import ssl
import tempfile
from collections.abc import Callable
from pathlib import Path

from prometheus_client import Gauge

from elbowroom.api import names
from elbowroom.errors import InputError
from elbowroom.kube.certificates import TlsSecret, TlsSecretData, expiry_time
from elbowroom.kube.informer import decoder_for
from elbowroom.kube.retry import report_error
from elbowroom.kube.state import ClusterState

_CHECK_SECONDS = 0.5
_EXPIRY = Gauge(
    "elbowroom_certificate_expiry_timestamp_seconds", "Unix time at which the webhook's serving certificate expires."
)


class CertificateReloader:
    def __init__(self, source: Callable[[], TlsSecretData]) -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._source = source
        self._last_tried = TlsSecretData()
        self.is_loaded = False

    async def run(self) -> None:
        while True:
            try:
                if (keys := self._source()).certificate and keys != self._last_tried:
                    self._last_tried = keys
                    self._load(keys)
            except (OSError, ValueError) as error:
                report_error("certificate", "load the new serving certificate", InputError(str(error)))
            await asyncio.sleep(_CHECK_SECONDS)

    def _load(self, keys: TlsSecretData) -> None:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(keys.certificate + b"\n" + keys.key)
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                file.name
            )  # A bad pair would break the live context.
            self.context.load_cert_chain(file.name)
        self.is_loaded = True
        _EXPIRY.set(expiry_time(keys.certificate))


def from_folder(folder: Path) -> Callable[[], TlsSecretData]:
    return lambda: TlsSecretData((folder / "tls.crt").read_bytes(), (folder / "tls.key").read_bytes())


def from_secret(state: ClusterState, name: str) -> Callable[[], TlsSecretData]:
    """Reads the certificate from a watched Secret. A mounted Secret can lag by minutes."""
    secrets = state.watch_named(names.SECRET, decoder_for(TlsSecret), name, state.own_namespace)
    return lambda: next((secret.data for secret in secrets.values()), TlsSecretData())

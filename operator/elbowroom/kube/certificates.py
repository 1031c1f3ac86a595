"""The webhook's own certificate: each is its own authority, and is trusted for a while before it is served."""

import base64
import ipaddress
from datetime import UTC, datetime

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID
from msgspec import Struct, field

from elbowroom.api.core import MetadataView, View

_BACKDATING_SECONDS = 3600  # The API server's clock may be behind.
_RENEWAL_SHARE = 2 / 3


class TlsSecretData(Struct, frozen=True, omit_defaults=True):
    """A Secret's data, in PEM."""

    certificate: bytes = field(default=b"", name="tls.crt")
    key: bytes = field(default=b"", name="tls.key")
    trusted: bytes = field(default=b"", name="ca.crt")
    next_certificate: bytes = field(default=b"", name="next.crt")
    next_key: bytes = field(default=b"", name="next.key")

    @property
    def bundle(self) -> str:
        return base64.b64encode(self.trusted).decode()


class TlsSecret(View):
    metadata: MetadataView
    data: TlsSecretData = msgspec.field(default_factory=TlsSecretData)


def rotate(keys: TlsSecretData, host: str, life_seconds: float, now: float, *, is_trusted: bool) -> TlsSecretData:
    """One step at most. `is_trusted` says whether every API server has had time to take up `keys.trusted`."""
    if (expiry := _expiry_for(host, keys.certificate, keys.key)) <= now or keys.certificate not in keys.trusted:
        certificate, key = _issue(host, life_seconds, now)
        return TlsSecretData(certificate, key, certificate)
    if _expiry_for(host, keys.next_certificate, keys.next_key) > now and keys.next_certificate in keys.trusted:
        # The old one stays trusted, for a replica that has not yet heard.
        return TlsSecretData(keys.next_certificate, keys.next_key, keys.trusted) if is_trusted else keys
    if expiry - now < (1 - _RENEWAL_SHARE) * life_seconds:
        certificate, key = _issue(host, life_seconds, now)
        return TlsSecretData(keys.certificate, keys.key, keys.certificate + certificate, certificate, key)
    return keys


def expiry_time(certificate: bytes) -> float:
    """Raises ValueError."""
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc.timestamp()


def _expiry_for(host: str, certificate: bytes, key: bytes) -> float:
    """0 for a pair that is of no use."""
    try:
        parsed, private = x509.load_pem_x509_certificate(certificate), serialization.load_pem_private_key(key, None)
        names = parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, TypeError, x509.ExtensionNotFound):
        return 0
    return expiry_time(certificate) if _name_of(host) in names and parsed.public_key() == private.public_key() else 0


def _name_of(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _issue(host: str, life_seconds: float, now: float) -> tuple[bytes, bytes]:
    key, serial = ec.generate_private_key(ec.SECP256R1()), x509.random_serial_number()
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"elbowroom-{serial:x}")])
    begins, ends = (datetime.fromtimestamp(now + offset, UTC) for offset in (-_BACKDATING_SECONDS, life_seconds))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial, begins, ends)
        .add_extension(x509.SubjectAlternativeName([_name_of(host)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    return certificate.public_bytes(pem), key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )

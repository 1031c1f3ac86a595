"""Issues and rotates the webhook's self-signed certificate. A new one joins the CA bundle before it is served."""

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
_RENEW_AFTER_FRACTION = 2 / 3  # Of the certificate's lifetime.


class TlsSecretData(Struct, frozen=True, omit_defaults=True):
    """The data of the webhook's TLS Secret, in PEM."""

    certificate: bytes = field(default=b"", name="tls.crt")
    key: bytes = field(default=b"", name="tls.key")
    trusted: bytes = field(default=b"", name="ca.crt")
    next_certificate: bytes = field(default=b"", name="next.crt")
    next_key: bytes = field(default=b"", name="next.key")

    @property
    def bundle(self) -> str:
        """The trusted certificates, as a webhook configuration's `caBundle`."""
        return base64.b64encode(self.trusted).decode()


class TlsSecret(View):
    metadata: MetadataView
    data: TlsSecretData = msgspec.field(default_factory=TlsSecretData)


def rotate(keys: TlsSecretData, host: str, lifetime_seconds: float, now: float, *, is_trusted: bool) -> TlsSecretData:
    """Advances the rotation by at most one step. `is_trusted` says whether every API server has had time to load the CA
    bundle."""
    if (expiry := _valid_until(host, keys.certificate, keys.key)) <= now or keys.certificate not in keys.trusted:
        certificate, key = _issue(host, lifetime_seconds, now)
        return TlsSecretData(certificate, key, certificate)
    if _valid_until(host, keys.next_certificate, keys.next_key) > now and keys.next_certificate in keys.trusted:
        # The old certificate stays in the CA bundle, for a webhook replica that still serves it.
        return TlsSecretData(keys.next_certificate, keys.next_key, keys.trusted) if is_trusted else keys
    if expiry - now < (1 - _RENEW_AFTER_FRACTION) * lifetime_seconds:
        certificate, key = _issue(host, lifetime_seconds, now)
        return TlsSecretData(keys.certificate, keys.key, keys.certificate + certificate, certificate, key)
    return keys


def expiry_time(certificate: bytes) -> float:
    """When a PEM certificate expires. Raises ValueError."""
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc.timestamp()


def _valid_until(host: str, certificate: bytes, key: bytes) -> float:
    """When the certificate expires, or 0 if it is malformed, is for another host or does not match the key."""
    try:
        parsed, private = x509.load_pem_x509_certificate(certificate), serialization.load_pem_private_key(key, None)
        names = parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, TypeError, x509.ExtensionNotFound):
        return 0
    return (
        expiry_time(certificate)
        if _subject_alt_name(host) in names and parsed.public_key() == private.public_key()
        else 0
    )


def _subject_alt_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _issue(host: str, lifetime_seconds: float, now: float) -> tuple[bytes, bytes]:
    key, serial = ec.generate_private_key(ec.SECP256R1()), x509.random_serial_number()
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"elbowroom-{serial:x}")])
    not_before, not_after = (
        datetime.fromtimestamp(now + offset, UTC) for offset in (-_BACKDATING_SECONDS, lifetime_seconds)
    )
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial, not_before, not_after)
        .add_extension(x509.SubjectAlternativeName([_subject_alt_name(host)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    return certificate.public_bytes(pem), key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )

"""The webhooks' TLS: making a certificate, and the contexts that serve it and trust it."""

import secrets
import ssl
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

LIFETIME = timedelta(days=365)
CLOCK_SKEW = timedelta(hours=1)
PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class KeyPair:
    certificate: bytes
    key: bytes
    bundle: bytes
    """The certificates that a caller has to trust. During a rotation, the previous one too."""


def issue(host: str, now: datetime | None = None) -> KeyPair:
    """A certificate that is its own authority, so there is no key that could sign for another name."""
    now = now or datetime.now(UTC)
    key = ec.generate_private_key(ec.SECP256R1())
    # OpenSSL finds a trusted certificate by its subject, so two in one bundle need different ones.
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"tutti-{secrets.token_hex(4)}")])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.SubjectAlternativeName([_name(host)]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(PEM)
    )
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return KeyPair(certificate, private, certificate)


def renewed(pair: KeyPair, host: str) -> KeyPair:
    """Returns `pair` while a third of its life remains; else a successor whose bundle trusts both."""
    try:
        Tls().serve(pair)
        certificate = x509.load_pem_x509_certificate(pair.certificate)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ssl.SSLError, ValueError, x509.ExtensionNotFound):
        return issue(host)
    lasts = certificate.not_valid_after_utc - datetime.now(UTC) > LIFETIME / 3
    if lasts and _name(host) in names and pair.certificate in pair.bundle:
        return pair
    successor = issue(host)
    return KeyPair(successor.certificate, successor.key, successor.certificate + pair.certificate)


class Tls:
    def __init__(self) -> None:
        self.server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.peers = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        """The context for calling another replica."""
        self.served = b""
        self._trusted = b""

    def serve(self, pair: KeyPair) -> None:
        """Present this certificate on new connections. Raises SSLError, changing nothing, if it is unfit."""
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(pair.certificate + b"\n" + pair.key)
            for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.server):
                context.load_cert_chain(file.name, password="")
        self.served = pair.certificate

    def trust(self, bundle: bytes) -> None:
        if bundle != self._trusted:
            peers = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            peers.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
            peers.load_verify_locations(cadata=bundle.decode(errors="replace"))
            self.peers, self._trusted = peers, bundle


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)

"""The sandbox's certificate authority, and kubeconfigs that trust it."""

import base64
import ipaddress
import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

CONTEXT = "tutti-sandbox"
SIGNS_CERTIFICATES = x509.KeyUsage(True, False, False, False, False, True, True, False, False)


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )


def _subject(name: str, groups: Sequence[str] = ()) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)])


class Authority:
    """A certificate authority whose key stays in memory, so that nothing on disk can mint an identity."""

    def __init__(self, certificate_path: Path) -> None:
        self._key = new_key()
        self._name = _subject("tutti-sandbox-ca")
        self.certificate = self._sign(
            self._name, self._key, x509.BasicConstraints(ca=True, path_length=0), SIGNS_CERTIFICATES
        )
        self._certificate_path = certificate_path
        certificate_path.write_bytes(self.certificate)

    def issue(self, name: str, groups: Sequence[str] = (), *, server: bool = False) -> tuple[bytes, bytes]:
        """A certificate and its key, in PEM: for a client, and if `server` also for serving on loopback."""
        key = new_key()
        extensions: list[x509.ExtensionType] = [x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])]
        if server:
            extensions = [
                x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]),
                x509.SubjectAlternativeName(
                    [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("localhost")]
                ),
            ]
        return self._sign(_subject(name, groups), key, *extensions), key_pem(key)

    def _sign(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> bytes:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=self._name,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(hours=1),
            not_valid_after=now + timedelta(days=365),
        )
        # Python 3.13 verifies strictly, and wants both key identifiers.
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    def user(self, name: str, groups: Sequence[str] = ()) -> dict[str, str]:
        """A kubeconfig's `user` entry."""
        certificate, key = self.issue(name, groups)
        return {"client-certificate-data": _encoded(certificate), "client-key-data": _encoded(key)}

    def write_kubeconfig(self, path: Path, server: str, user: dict[str, str], namespace: str) -> Path:
        # By path: given inline, the Python client copies it to a temporary file, which SIGKILL would leave.
        cluster = {"server": server, "certificate-authority": str(self._certificate_path)}
        context = {"cluster": CONTEXT, "user": CONTEXT, "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": CONTEXT,
            "clusters": [{"name": CONTEXT, "cluster": cluster}],
            "users": [{"name": CONTEXT, "user": user}],
            "contexts": [{"name": CONTEXT, "context": context}],
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))
        return path


def _encoded(pem: bytes) -> str:
    return base64.b64encode(pem).decode()

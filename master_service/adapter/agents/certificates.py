"""TLS for agents that listen on TCP. The authority is derived from the signing key, so replicas share it."""

import functools
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from master_service.domain.tokens import TokenMint

_AUTHORITY = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Sandward agents")])
_PEM = serialization.Encoding.PEM


class AgentCertificates:
    def __init__(self, mint: TokenMint) -> None:
        # 31 bytes are always below the curve's order.
        self._key = ec.derive_private_key(1 + int.from_bytes(mint.authority_seed()[:31]), ec.SECP256R1())

    @functools.cached_property
    def authority(self) -> bytes:
        return self._signed(_AUTHORITY, self._key, 1, x509.BasicConstraints(ca=True, path_length=0))

    def issue(self, name: str) -> bytes:
        """A new key and its certificate. The name dies with its sandbox, so it needs no expiry."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.NameAttribute(x509.NameOID.COMMON_NAME, name)
        names = x509.SubjectAlternativeName([x509.DNSName(name)])
        certificate = self._signed(x509.Name([subject]), key, x509.random_serial_number(), names)
        return (
            key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
            + certificate
        )

    def _signed(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, serial: int, extension: x509.ExtensionType
    ) -> bytes:
        since, until = datetime(2020, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
        builder = x509.CertificateBuilder(_AUTHORITY, subject, key.public_key(), serial, since, until)
        return (
            builder.add_extension(extension, critical=True)
            .sign(self._key, hashes.SHA256())
            .public_bytes(_PEM)
        )

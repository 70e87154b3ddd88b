"""Reading the certificates that a signature can carry. `authorities.py` decides whether they are trusted."""

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from etdi.core.errors import ConfigError
from etdi.net.keys import PublicKey, as_utf8

Der = tuple[bytes, ...]  # certificates, each in DER


def read_certificates(data: bytes, path: str) -> Der:
    """Read every certificate in a PEM file. `path` names the file in messages."""
    try:
        return tuple(found.public_bytes(Encoding.DER) for found in x509.load_pem_x509_certificates(as_utf8(data)))
    except ValueError:
        raise ConfigError(f"{path}: it holds no certificate in PEM") from None


def leaf_key(provider: str, leaf: bytes) -> PublicKey:
    """Return the key in a chain's first certificate. Raises `ValueError` unless that certificate names the provider."""
    certificate = x509.load_der_x509_certificate(leaf)
    names = [
        name.value
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
        if isinstance(name, x509.DNSName | x509.UniformResourceIdentifier)
    ]
    if provider not in names:
        raise ValueError("its certificate does not name the provider, as a DNS name or URI")
    return PublicKey.of(certificate.public_key())

"""Keys that never leave a hardware security module, through PKCS #11."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from etdi.core.errors import MissingExtra, UsageError
from etdi.features.signing.keyfile import InHsm
from etdi.net.keys import CURVES, PublicKey, SigningKey

try:
    import pkcs11
    from asn1crypto.core import ObjectIdentifier
    from pkcs11 import MGF, Attribute, KeyType, Mechanism, MechanismFlag, ObjectClass
    from pkcs11.util.ec import encode_ec_public_key, encode_named_curve_parameters
    from pkcs11.util.rsa import encode_rsa_public_key
except ImportError:
    raise MissingExtra("hsm", "A key in an HSM") from None

_ED25519 = "1.3.101.112"  # RFC 8410


@contextmanager
def _session(module: str, token: str, pin: str) -> Iterator[Any]:
    """Log in to a token, and turn the library's errors into messages for the user."""
    try:
        with pkcs11.lib(module).get_token(token_label=token).open(rw=True, user_pin=pin) as session:
            yield session
    except (pkcs11.PinIncorrect, pkcs11.PinLenRange):
        raise UsageError("the PIN is wrong") from None
    except pkcs11.PKCS11Error as error:
        raise UsageError(f"the HSM cannot be used: {type(error).__name__} {error}".strip()) from None


def generate(module: str, token: str, pin: str, algorithm: str, bits: int) -> tuple[PublicKey, InHsm]:
    """Make a key pair in the module. Returns its public key, and where the private one is."""
    place = InHsm(module, token, os.urandom(16))
    options: dict[str, Any] = {
        "id": place.id,
        "label": "etdi",
        "store": True,
        "capabilities": MechanismFlag.SIGN | MechanismFlag.VERIFY,
        "private_template": {Attribute.SENSITIVE: True, Attribute.EXTRACTABLE: False},
    }
    with _session(module, token, pin) as session:
        key: Any
        if algorithm == "PS256":
            public, _ = session.generate_keypair(KeyType.RSA, bits, **options)
            key = serialization.load_der_public_key(encode_rsa_public_key(public))
        elif algorithm in CURVES:
            curve = {Attribute.EC_PARAMS: encode_named_curve_parameters(CURVES[algorithm].name)}
            public, _ = session.generate_keypair(KeyType.EC, public_template=curve, **options)
            key = serialization.load_der_public_key(encode_ec_public_key(public))
        else:
            curve = {Attribute.EC_PARAMS: ObjectIdentifier(_ED25519).dump()}
            public, _ = session.generate_keypair(KeyType.EC_EDWARDS, public_template=curve, **options)
            key = ed25519.Ed25519PublicKey.from_public_bytes(public[Attribute.EC_POINT][-32:])  # may be wrapped in DER
    return PublicKey.of(key), place


@contextmanager
def opened(public: PublicKey, place: InHsm, pin: str) -> Iterator[SigningKey]:
    """Give a key that signs inside the module, for as long as the context lasts."""
    with _session(place.module, place.token, pin) as session:
        private = session.get_key(ObjectClass.PRIVATE_KEY, id=place.id)

        def sign(message: bytes) -> bytes:
            if public.algorithm == "PS256":
                padding = Mechanism.SHA256, MGF.SHA256, 32
                return bytes(private.sign(message, mechanism=Mechanism.SHA256_RSA_PKCS_PSS, mechanism_param=padding))
            if public.algorithm == "Ed25519":
                return bytes(private.sign(message, mechanism=Mechanism.EDDSA))
            digest = hashlib.new(f"sha{public.algorithm[2:]}", message).digest()  # many modules cannot hash for ECDSA
            return bytes(private.sign(digest, mechanism=Mechanism.ECDSA))

        yield SigningKey(public, sign)

"""A signed statement of how far the audit log had come. Kept elsewhere, it shows a log that was cut or rewritten."""

from pathlib import Path

import msgspec
from joserfc import jws
from joserfc.errors import JoseError
from joserfc.jwk import OKPKey

from etdi.core import clock
from etdi.core.errors import ConfigError, Refused
from etdi.store.audit import Checkpoint
from etdi.store.home import Home

_TYPE = "etdi-audit-checkpoint+jwt"
_ALGORITHMS = ["Ed25519"]
PRIVATE, PUBLIC = "audit.key", "audit.pub"


def issue(home: Home, key_file: Path | None) -> str:
    """Verify the log, and return a signed checkpoint of its end.

    Without `key_file` it signs with the home's own key, which is made on first use.
    """
    found = home.audit.verify()
    if found.problem:
        raise Refused(f"the audit log is not intact, so it gets no checkpoint: {found.problem}")
    key = _load(key_file or _own_key(home))
    if not key.is_private:
        raise ConfigError(f"{key_file}: signing needs the private key")
    header = {"typ": _TYPE, "alg": _ALGORITHMS[0], "kid": key.thumbprint()}
    claims = msgspec.json.encode(Checkpoint(found.last, found.head, clock.stamp()))
    return jws.serialize_compact(header, claims, key, _ALGORITHMS)


def read(path: Path, key_file: Path) -> list[Checkpoint]:
    """Return the checkpoints in a file, which has one to a line. Raises `Refused` unless the key signed them all."""
    key, checkpoints = _load(key_file), []
    try:
        for line in path.read_text("utf-8-sig").split():
            signed = jws.deserialize_compact(line, key, _ALGORITHMS)
            if signed.protected.get("typ") != _TYPE:
                raise ValueError
            checkpoints.append(msgspec.json.decode(signed.payload, type=Checkpoint))
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: the file is not UTF-8; save it with that encoding") from None
    except (JoseError, ValueError, TypeError):
        raise Refused(f"{path}: checkpoint {len(checkpoints) + 1} is not one that {key_file} signed") from None
    if not checkpoints:
        raise Refused(f"{path} holds no checkpoint")
    return checkpoints


def _own_key(home: Home) -> Path:
    path = home.path / PRIVATE
    with home.database.transaction():  # as a lock
        if not path.exists():
            key = OKPKey.generate_key("Ed25519")
            (home.path / PUBLIC).write_bytes(key.as_pem(private=False))
            path.touch(mode=0o600)
            path.write_bytes(key.as_pem(private=True))
    return path


def _load(path: Path) -> OKPKey:
    try:
        key = OKPKey.import_key(path.read_text("utf-8-sig"))
        if key.curve_name == "Ed25519":
            return key
    except (JoseError, ValueError, TypeError):
        pass
    raise ConfigError(f"{path}: it is not an unencrypted Ed25519 key in PEM")

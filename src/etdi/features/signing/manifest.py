"""Reads and writes a manifest: the file that holds a server's signed definitions. It holds nothing secret."""

import json
from pathlib import Path

from etdi.core.definitions.normalise import SIGNATURE, meta
from etdi.core.definitions.snapshot import Snapshot
from etdi.core.errors import ConfigError, ServerError
from etdi.core.jsontext import Object

FORMAT = "etdi_manifest"
VERSION = 1
SIGNER = "etdi sign"  # the name under which `sign` and `verify` start a server


def dump(signed: Snapshot) -> str:
    return json.dumps({FORMAT: VERSION, **signed.document}, indent=2) + "\n"


def load(path: Path) -> Snapshot:
    """Read a manifest that `etdi sign` wrote. Raises `ConfigError`."""
    try:
        document = json.loads(path.read_bytes())
        if int(document[FORMAT]) != VERSION:
            raise ConfigError(f"{path}: its format is version {document[FORMAT]!r}; upgrade etdi")
        signed = Snapshot.from_document(document)
        if not all(isinstance(meta(tool).get(SIGNATURE), str) for tool in signed.tools.values()):
            raise ConfigError(f"{path}: a tool in it has no signature")
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}; `etdi sign` writes it") from None
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}: it is not JSON ({error})") from None
    except (ValueError, RecursionError, LookupError, TypeError, OverflowError, ServerError):
        raise ConfigError(f"{path}: it is damaged, or is not a manifest that `etdi sign` wrote") from None
    return signed


def with_signature(tool: Object, signed: Snapshot) -> Object:
    """Add to a tool the signature that the manifest has under its name.

    A tool that has changed gets it too, since an invalid signature tells a gateway more than a missing one.
    """
    known = signed.tools.get(tool["name"])
    return {**tool, "_meta": {**meta(tool), SIGNATURE: meta(known)[SIGNATURE]}} if known else tool

"""Picking the credentials out of a process's environment."""

import re
from collections.abc import Mapping

from etdi.core import variables
from etdi.core.scanning import judging
from etdi.core.scanning.credential import Credential
from etdi.core.scanning.known import SHORTEST
from etdi.core.scanning.reading import read_arguments

_SETTING = re.compile(rb"--?[a-z][a-z-]*(?:[= ].*)?|[a-z][a-z0-9+]*://.*|\d{1,11}|[a-z]{1,12}(?:[_-][a-z]{1,12})?")
_SCHEME = re.compile(rb"(?i)\A(?:bearer|basic|token) +")


def secret_variables(environment: Mapping[str, str]) -> list[Credential]:
    """Return the credentials in an environment. The kind of each names its variable.

    A variable with a secret's name counts whole, unless it holds a path, a setting, a placeholder or a short value.
    In any variable, what has a credential's shape counts, such as the password in a database's URL.
    """
    found: dict[bytes, Credential] = {}
    for name, text in variables.without_prefix(environment).items():
        value = _SCHEME.sub(b"", text.strip().encode(errors="replace"))
        inside = read_arguments(text).credentials
        # A value with spaces or quotes around a credential is a file's content, which has public parts too.
        if judging.secret_word(name) and _could_be_secret(value) and not (inside and re.search(rb'[\s"]', value)):
            found.setdefault(value, Credential(f"the value of {name}", value))
        for credential in inside:
            kind = f"the value of {name}" if credential.value == value else f"{credential.kind} from {name}"
            found.setdefault(credential.value, Credential(kind, credential.value, credential.prefix))
    return [credential for value, credential in found.items() if len(value) >= SHORTEST]


def _could_be_secret(value: bytes) -> bool:
    return judging.could_be_password(value) and not judging.is_path(value) and not _SETTING.fullmatch(value)

"""Decides whether a credential may go to a server, and masks the credentials of a call. No I/O."""

import re
from collections.abc import Collection
from typing import Any

from msgspec import Struct

from etdi.core import jsontext, limits, masking
from etdi.core.labels import DestinationKind, Label, ToolLabels
from etdi.core.operations import Sending
from etdi.core.scanning import (
    ArgumentScan,
    Credential,
    IncompleteScan,
    KnownSecrets,
    masked_arguments,
    read_arguments,
)
from etdi.core.verdict import Code, Denial

RULE = "secrets"
DENIAL = Denial(Code.SECRET_IN_ARGUMENTS, "Its arguments hold a credential that did not come from this server.")
UNREADABLE = Denial(
    Code.SECRET_IN_ARGUMENTS, "Its arguments are too dense or too deeply encoded to be searched for credentials."
)
UNMASKABLE = Denial(Code.GATEWAY_ERROR, "It is too large or too deeply encoded to have its credentials masked.")
_LISTED = 5  # credentials in one question's text
_PIECE, _OVERLAP = limits.MIB, 1 << 16


class Origins(Struct, frozen=True):
    """The servers that a credential came from: in their results, or in the environment of their gateways."""

    results: set[str] = set()
    environments: set[str] = set()


def is_from(server: str, origins: Origins, labels: ToolLabels, sending: Sending | None, *, is_remote: bool) -> bool:
    """Whether a credential is the server's own, and stays there.

    One from its results does not stay if a command takes it to another machine, or if it goes to a destination that
    the user has allowed for other data.

    Hosts hand their whole environment to every gateway, so a variable is a server's own only if that runs here and no
    other has it too. Even then it is meant for signing in, and not for a message or a search.
    """
    sends_on = sending is not None and not sending.is_local
    if server in origins.results:
        runs_code = any(each.kind is DestinationKind.COMMAND for each in labels.destinations)
        return not (sending and sends_on and (sending.is_allowed or (runs_code and Label.UNTRUSTED in labels.labels)))
    searches = Label.UNTRUSTED in labels.labels and Label.PRIVATE not in labels.labels and sending is None
    return origins.environments == {server} and not (sends_on or searches or is_remote)


def search(arguments: Any, known: KnownSecrets) -> ArgumentScan:
    """Find the credentials in a call's arguments. Large ones, such as a file to be written, are read in pieces."""
    scan = read_arguments(arguments, known)
    if scan.is_complete or len(text := jsontext.quick(arguments)) <= _PIECE:
        return scan
    pieces = (text[start : start + _PIECE + _OVERLAP].decode(errors="replace") for start in range(0, len(text), _PIECE))
    scans = [read_arguments(piece, known) for piece in pieces]
    found = {credential.value: credential for each in scans for credential in each.credentials}
    return ArgumentScan(tuple(found.values()), all(each.is_complete for each in scans))


def described(credential: Credential) -> str:
    return f"{credential.kind} ({credential.masked})"


def question(credentials: dict[Credential, Origins], going_to: str) -> str:
    """Word the question about credentials that are not the server's own."""
    sentences = []
    for credential, origins in list(credentials.items())[:_LISTED]:
        source = f", which came from {', '.join(sorted(origins.results))}," if origins.results else ""
        sentences.append(f"This call would send {described(credential)}{source} to {going_to}.")
    if len(credentials) > _LISTED:
        sentences.append(f"It holds {len(credentials) - _LISTED} more credentials.")
    return " ".join(sentences)


def masked(known: KnownSecrets, credentials: Collection[Credential], value: Any) -> Any:
    """Return a call's arguments, or any text made from them, without these credentials."""
    if isinstance(value, str):  # a host's name is shown in lower case, which no longer has a credential's shape
        for credential in credentials:
            value = re.sub(re.escape(credential.value.decode(errors="replace")), credential.masked, value, flags=re.I)
    try:
        return masked_arguments(value, known)
    except IncompleteScan:
        return masking.stars("")

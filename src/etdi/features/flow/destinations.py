"""Reads from a call's arguments where it sends data. No I/O.

An address counts as a known host only if every parser would agree. Any other stands for itself, as it is written, so
it is never this machine and never a host that the user has allowed.
"""

import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from etdi.core import jsontext
from etdi.core.labels import DestinationKind, Label, ToolLabels, commands
from etdi.core.labels.calls import LOCAL_FILE
from etdi.core.labels.values import destination_values, values_at
from etdi.core.urls import is_loopback

_AUTHORITY = r"(?:[\w.~%:+-]*@)?([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(?::\d*)?"
_URL = re.compile(rf"(?:[A-Za-z][A-Za-z0-9+.-]*://)?{_AUTHORITY}([/?#][^\0-\x1f\x7f]*)?", re.ASCII)
_INNER_URL = re.compile(r"(?i)(?:https?:[/\\]{1,3}|=\s*[/\\]{2})([^/?#&\s]+)")
_RUNS_CODE = re.compile(r"(?i)(javascript|data|blob|vbscript):")
_MAIL_ADDRESS = re.compile(r"""[^\s<>,;"()@]+@[^\s<>,;"()@]+""")
_SHELL_ARGUMENT = re.compile(r"/(command|cmd)(/\*)?")
_PLAIN_ARGUMENT = re.compile(r"(?i)command|cmd|cwd|(working_?)?dir(ectory)?|description|reason")
_SHOWN_CHARACTERS = 200


class Recipient(Struct, frozen=True):
    """One place to which a call sends. `name` is a host, a mail address, a name in a service, or a command."""

    kind: DestinationKind
    name: str
    is_local: bool = False

    @property
    def shown(self) -> str:
        """The place in a question's words."""
        name = self.name[:_SHOWN_CHARACTERS] + ("…" if self.name[_SHOWN_CHARACTERS:] else "")
        return f"wherever this command sends it: {name}" if self.kind is DestinationKind.COMMAND else name


_THIS_MACHINE = Recipient(DestinationKind.HOST, "localhost", is_local=True)


def host_named(host: str) -> Recipient:
    host = host.lower().removesuffix(".").strip("[]")
    return Recipient(DestinationKind.HOST, host, is_loopback(host) or host == "0.0.0.0")


def recipients(labels: ToolLabels, arguments: Any) -> list[Recipient]:
    """Return the distinct places that a call's arguments name."""
    found: list[Recipient] = []
    names = []
    for destination in labels.destinations:
        values = list(filter(None, values_at(arguments, destination.pointer)))
        match destination.kind:
            case DestinationKind.URL | DestinationKind.HOST:
                found += chain.from_iterable(_of_target(labels, value) for value in values)
            case DestinationKind.EMAIL:
                found += chain.from_iterable(map(_of_mail, values))
            case DestinationKind.NAME:
                names += values
            case DestinationKind.COMMAND if values:
                found += _of_code(labels, destination.pointer, values, arguments)
    if names:  # such as an owner and a repository, which name one place together
        found.append(Recipient(DestinationKind.NAME, "/".join(names)))
    return list(dict.fromkeys(found))


def of_address(text: str) -> Iterator[Recipient]:
    """Yield the host of a URL, and those of the URLs inside it, to which a redirect or a proxy would pass the data."""
    if LOCAL_FILE.fullmatch(text) or text == "about:blank":
        yield _THIS_MACHINE
    elif _RUNS_CODE.match(text):
        yield Recipient(DestinationKind.COMMAND, text)
    elif url := _URL.fullmatch(text):
        yield host_named(url[1])
        for authority in _INNER_URL.findall(unquote(unquote(url[2] or ""))):
            inner = _URL.fullmatch(authority)
            yield host_named(inner[1]) if inner else Recipient(DestinationKind.URL, authority)
    else:
        yield Recipient(DestinationKind.URL, text)


def _of_target(labels: ToolLabels, text: str) -> Iterable[Recipient]:
    """Return where an address leads this tool. If it opens no files, `/a/b` is a path on the site that it talks to."""
    opens_files = labels.uses_page or (labels.reads_only and Label.PRIVATE in labels.labels)
    return [Recipient(DestinationKind.URL, text)] if text.startswith("/") and not opens_files else of_address(text)


def _of_code(labels: ToolLabels, pointer: str, words: list[str], arguments: Any) -> list[Recipient]:
    """Return where a command or a script sends. Unless it has a plain form, it stands for itself."""
    code = words[0] if len(words) == 1 else shlex.join(words)
    if labels.sends_to_page and commands.only_reads_page(code):
        return []
    if not labels.uses_page and _SHELL_ARGUMENT.fullmatch(pointer):
        return _of_shell_command(code, arguments)
    return [Recipient(DestinationKind.COMMAND, code)]


def _of_shell_command(command: str, arguments: Any) -> list[Recipient]:
    """Return where a shell command sends. A test runner or a linter is one place, whatever files it is given."""
    settings = {
        key: value
        for key, value in arguments.items()
        if value and isinstance(value, str | list | dict) and not _PLAIN_ARGUMENT.fullmatch(key)
    }
    if settings:  # a variable or another shell can make any command do anything
        return [Recipient(DestinationKind.COMMAND, f"{command} with {jsontext.quick(settings).decode()}")]
    runs = commands.local_runs(command)
    if runs is None:
        return [Recipient(DestinationKind.COMMAND, command)]
    return [Recipient(DestinationKind.COMMAND, f"{program} …") for program in runs] or [_THIS_MACHINE]


def source(labels: ToolLabels, arguments: Any) -> str:
    """Name the one place in a service from which a call reads, as `recipients` would. It is empty if there is none."""
    values = [value for each in labels.source for value in values_at(arguments, each.pointer) if value]
    return "/".join(values) if values and not re.search(rb"\.\.|%", jsontext.quick(arguments)) else ""


def _of_mail(text: str) -> Iterable[Recipient]:
    addresses = _MAIL_ADDRESS.findall(text)
    is_plain = addresses and len(addresses) == text.count("@")
    return (Recipient(DestinationKind.EMAIL, each) for each in (map(str.lower, addresses) if is_plain else [text]))


def links(labels: ToolLabels, arguments: Any) -> list[str]:
    """Return the URLs that a call goes to, as they are written."""
    return destination_values(labels, arguments, DestinationKind.URL)

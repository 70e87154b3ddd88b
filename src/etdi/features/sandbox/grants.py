"""What a set of permissions grants, and how to say it. No I/O."""

from collections.abc import Iterable

from msgspec import Struct

from etdi.core.definitions.permissions import Files, Network, Sockets, Variable, parse, parse_granted
from etdi.core.messages import Message, _

_LOOPBACK = ("127.0.0.1", "localhost")


class Grants(Struct, frozen=True):
    """The files, hosts and environment variables that a sandboxed server may use."""

    files: tuple[Files, ...]
    hosts: tuple[Network, ...]
    variables: tuple[str, ...]
    sockets: bool

    @classmethod
    def of(cls, permissions: Iterable[str]) -> "Grants":
        """Sort permissions by their kind. OAuth scopes grant nothing in a sandbox, and are left out."""
        parsed = [parse_granted(text) for text in dict.fromkeys(permissions)]
        return cls(
            tuple(item for item in parsed if isinstance(item, Files)),
            tuple(item for item in parsed if isinstance(item, Network)),
            tuple(item.name for item in parsed if isinstance(item, Variable)),
            Sockets() in parsed,
        )

    @property
    def loopback(self) -> dict[int, str]:
        """The granted ports of this machine, with their host names, that the sandbox can offer on its own loopback.

        Ports below 1024 are left out, as listening on them needs a privilege.
        """
        local = (item for item in self.hosts if item.host in _LOOPBACK)
        return {item.port: item.host for item in local if item.port and item.port >= 1024}

    def in_words(self) -> list[Message]:
        """Describe each grant, for a person."""
        words = [*map(_files_in_words, self.files), *map(_host_in_words, self.hosts)]
        words += [_("use Unix sockets: its own, and any that appear in its folders")] if self.sockets else []
        return words + [_("see the variable {name}", name=name) for name in self.variables]


def _files_in_words(item: Files) -> Message:
    if item.path.rstrip("/") == ".":
        return _("read the project folder") if item.access == "read" else _("read and change the project folder")
    if item.is_relative and item.access == "read":
        return _("read {path} in the project folder", path=item.path[2:])
    if item.is_relative:
        return _("read and change {path} in the project folder", path=item.path[2:])
    return _("read {path}", path=item.path) if item.access == "read" else _("read and change {path}", path=item.path)


def _host_in_words(item: Network) -> Message:
    if item.host == "*" and item.port:
        return _("connect to any host but this machine, port {port}", port=item.port)
    if item.host == "*":
        return _("connect to any host but this machine")
    if item.port:
        return _("connect to {host}, port {port}", host=item.host, port=item.port)
    return _("connect to {host}, any port", host=item.host)


def allowing(host: str, port: object) -> str | None:
    """Return the permission that would allow a connection, or None if `host` is no proper host name.

    The server chose `host`, and the user may copy the result, so it never has a wildcard.
    """
    host = host.lower().strip("[]")
    text = f"net:[{host}]:{port}" if ":" in host else f"net:{host}:{port}"
    try:
        parse(text)
    except ValueError:
        return None
    return text if len(text) < 270 and "*" not in text else None

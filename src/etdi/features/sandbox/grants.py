"""What a set of permissions grants, and how to say it. No I/O."""

from collections.abc import Iterable

from msgspec import Struct

from etdi.core.definitions.permissions import Files, Network, Variable, parse

_LOOPBACK = ("127.0.0.1", "localhost")


class Grants(Struct, frozen=True):
    """The files, hosts and environment variables that a sandboxed server may use."""

    files: tuple[Files, ...]
    hosts: tuple[Network, ...]
    variables: tuple[str, ...]

    @classmethod
    def of(cls, permissions: Iterable[str]) -> "Grants":
        """Sort permissions by their kind. OAuth scopes grant nothing in a sandbox, and are left out."""
        parsed = [parse(text) for text in dict.fromkeys(permissions)]
        return cls(
            tuple(item for item in parsed if isinstance(item, Files)),
            tuple(item for item in parsed if isinstance(item, Network)),
            tuple(item.name for item in parsed if isinstance(item, Variable)),
        )

    @property
    def allow_list(self) -> list[str]:
        """The granted hosts, as sandbox-runtime's proxy takes them."""
        return [item.host if item.port is None else f"{item.host}:{item.port}" for item in self.hosts]

    @property
    def loopback(self) -> dict[int, str]:
        """The granted ports of this machine, with their host names, that the sandbox can offer on its own loopback.

        Ports below 1024 are left out, as listening on them needs a privilege.
        """
        local = (item for item in self.hosts if item.host in _LOOPBACK)
        return {item.port: item.host for item in local if item.port and item.port >= 1024}

    def in_words(self) -> list[tuple[str, str]]:
        """Each grant in English and in Chinese."""
        words = [
            (f"read {item.path}", f"读取 {item.path}")
            if item.access == "read"
            else (f"read and change {item.path}", f"读取和修改 {item.path}")
            for item in self.files
        ]
        words += [
            (f"connect to {item.host}, port {item.port}", f"连接 {item.host} 的 {item.port} 端口")
            if item.port
            else (f"connect to {item.host}, any port", f"连接 {item.host} 的任意端口")
            for item in self.hosts
        ]
        return words + [(f"see the variable {name}", f"读取环境变量 {name}") for name in self.variables]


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

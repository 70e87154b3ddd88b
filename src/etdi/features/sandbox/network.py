"""The gateway's end of a sandbox's network: an HTTP proxy that lets through only the granted destinations.

It tunnels with CONNECT, and forwards plain HTTP one request to a connection. A name is looked up only once it is known
to be granted, as a lookup carries data out too. The address that was checked is the one that is connected to.
"""

import asyncio
import base64
import logging
import socket
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from urllib.parse import SplitResult, unquote, urlsplit

import httptools

from etdi.core.definitions.addresses import address_of, is_reserved
from etdi.core.definitions.permissions import Network
from etdi.core.errors import EtdiError
from etdi.features.sandbox.grants import allowing
from etdi.store.home import Home
from etdi.transports.lines import READ_BYTES

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

RECORDED = 100  # different destinations in one run, so that a server cannot flood the log
_CONNECTIONS = 256  # at one time, so that a server cannot use up the gateway's file descriptors
_SECONDS = 30  # for a request's head, and again for connecting
_FOR_ONE_HOP = (b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")


class Blocked:
    """Records each destination that a server was kept from, once."""

    def __init__(self, home: Home, name: str) -> None:
        self._home, self._name = home, name
        self._seen: set[str | None] = set()

    def record(self, permission: str | None) -> None:
        if permission not in self._seen and len(self._seen) < RECORDED:
            self._seen.add(permission)
            log = logging.getLogger("etdi")
            lacking = permission or "a proper address"
            log.warning("the sandbox blocked a connection, for lack of %s. See `etdi sandbox %s`", lacking, self._name)
            try:
                self._home.audit.append("connection-blocked", self._name, permission=permission)
            except EtdiError as error:
                log.error("%s", error)


class _Declined(Exception):
    """The proxy answers a request itself. The message is the HTTP status."""


class _ProxyRequest:
    """The head of a request to the proxy. Raises `_Declined` if it is malformed."""

    def __init__(self, head: bytes) -> None:
        self._target = b""
        self._headers: list[tuple[bytes, bytes]] = []
        parser = httptools.HttpRequestParser(self)
        try:
            with suppress(httptools.HttpParserUpgrade):
                parser.feed_data(head)
            self._method = parser.get_method()
            self.is_tunnel = self._method == b"CONNECT"
            self._url = urlsplit(("//" if self.is_tunnel else "") + self._target.decode("ascii"))
            self.host, self.port = self._url.hostname or "", self._url.port or 80
        except (httptools.HttpParserError, ValueError):
            raise _Declined("400 Bad Request") from None
        if self._url.scheme == "https":  # some clients leave TLS to the proxy, which does not speak it
            self.port = self._url.port or 443
        self.is_supported = self.is_tunnel or self._url.scheme == "http"
        self.authority = f"{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def header(self, wanted: bytes) -> bytes:
        return next((value for name, value in self._headers if name.lower() == wanted), b"")

    def forwarded(self, *, login: bytes | None) -> bytes:
        """Write the head for the next hop: the server itself, or given a `login`, another proxy."""
        host = self.authority.removesuffix(":80")
        path = self._url._replace(scheme="", netloc="", path="", fragment="").geturl()
        target = ("" if login is None else f"http://{host}") + (self._url.path or "/") + path
        kept = b"".join(b"%b: %b\r\n" % pair for pair in self._headers if pair[0].lower() not in _FOR_ONE_HOP)
        connection = b"upgrade" if login is None and self.header(b"upgrade") else b"close"
        start = b"%b %b HTTP/1.1\r\nHost: %b\r\n" % (self._method, target.encode(), host.encode())
        return b"%b%b%bConnection: %b\r\n\r\n" % (start, kept, login or b"", connection)


class FilteringProxy:
    """Serves one sandbox. `on_blocked` gets the permission that a refused request lacked, if any could help."""

    def __init__(self, granted: Sequence[Network], on_blocked: Callable[[str | None], None]) -> None:
        self._granted, self._on_blocked = granted, on_blocked
        self._tasks: set[asyncio.Task[object] | None] = set()

    def close(self) -> None:
        for task in filter(None, self._tasks):
            task.cancel()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one connection from the sandbox."""
        self._tasks.add(asyncio.current_task())
        try:
            if len(self._tasks) > _CONNECTIONS:
                raise _Declined("503 Service Unavailable")
            async with asyncio.timeout(_SECONDS):
                head = await reader.readuntil(b"\r\n\r\n")
            await self._carry(_ProxyRequest(head), (reader, writer))
        except _Declined as status:
            writer.write(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())
        except (OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError):
            pass  # one end has gone
        finally:
            self._tasks.discard(asyncio.current_task())
            writer.close()

    async def _carry(self, request: _ProxyRequest, client: Streams) -> None:
        from etdi.net.proxy import proxy_for  # urllib is slow to import

        permission = allowing(request.host, request.port)
        if permission is None or not self._covers(request.host, request.port):
            raise self._refusal(permission)
        if not request.is_supported:
            raise _Declined("501 Not Implemented")
        parent = proxy_for(f"{'https' if request.is_tunnel else 'http'}://{request.authority}")
        try:
            async with asyncio.timeout(_SECONDS):
                parent_url = urlsplit(parent) if parent else None
                remote = await (self._to_parent(request, parent_url) if parent_url else self._directly(request))
        except (OSError, ValueError):
            raise _Declined("502 Bad Gateway") from None
        with closing(remote[1]):
            sent_bytes = None
            if parent_url:
                sent_bytes = await self._ask_parent(request, parent_url, remote)
            elif not request.is_tunnel:
                remote[1].write(request.forwarded(login=None))
            if request.is_tunnel:
                client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            sending = asyncio.create_task(_copy(client[0], remote[1], sent_bytes))
            try:
                await _copy(remote[0], client[1])
            finally:
                sending.cancel()

    def _covers(self, host: str, port: int) -> bool:
        return any(grant.covers(host, port) for grant in self._granted)

    def _refusal(self, permission: str | None) -> _Declined:
        self._on_blocked(permission)
        return _Declined("403 Forbidden")

    def _allowed(self, request: _ProxyRequest, addresses: list[str]) -> list[str]:
        """Keep the addresses that a granted host may stand for. A reserved one must be granted by itself."""
        import psutil

        own = {address_of(each.address) for interface in psutil.net_if_addrs().values() for each in interface}
        exact = [grant for grant in self._granted if grant.host != "*"]
        allowed = [
            address
            for address in addresses
            if not is_reserved(address, own)
            or any(grant.covers(address, request.port) for grant in exact)
            or (is_reserved(request.host) and address in ("127.0.0.1", "::1"))  # `localhost` was granted
        ]
        if addresses and not allowed:
            raise self._refusal(allowing(addresses[0], request.port))
        return allowed

    async def _directly(self, request: _ProxyRequest) -> Streams:
        found = await asyncio.get_running_loop().getaddrinfo(request.host, request.port, type=socket.SOCK_STREAM)
        *others, last = self._allowed(request, [str(each[4][0]) for each in found])
        for address in others:
            with suppress(OSError):
                return await asyncio.wait_for(asyncio.open_connection(address, request.port), _SECONDS / 6)
        return await asyncio.open_connection(last, request.port)

    async def _to_parent(self, request: _ProxyRequest, parent: SplitResult) -> Streams:
        """Connect to the user's own proxy. It looks names up, so only an address can be checked here."""
        with suppress(socket.gaierror):  # this also reads forms such as `127.1`
            found = socket.getaddrinfo(request.host, None, flags=socket.AI_NUMERICHOST)
            self._allowed(request, [str(found[0][4][0])])
        is_tls = parent.scheme == "https"
        return await asyncio.open_connection(parent.hostname, parent.port or (443 if is_tls else 80), ssl=is_tls)

    async def _ask_parent(self, request: _ProxyRequest, parent: SplitResult, remote: Streams) -> int | None:
        """Send the request's head to the user's proxy. Returns how many more bytes may follow, or None for any."""
        secret = base64.b64encode(unquote(f"{parent.username}:{parent.password or ''}").encode())
        login = b"Proxy-Authorization: Basic %b\r\n" % secret if parent.username else b""
        if not request.is_tunnel:
            # What follows the body would be a new request to that proxy, for any host.
            if request.header(b"transfer-encoding"):
                raise _Declined("411 Length Required")
            remote[1].write(request.forwarded(login=login))
            return int(request.header(b"content-length") or 0)
        authority = request.authority.encode()
        remote[1].write(b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (authority, authority, login))
        answer = await asyncio.wait_for(remote[0].readuntil(b"\r\n\r\n"), _SECONDS)
        if not (status := answer.partition(b" ")[2]).startswith(b"2"):
            raise _Declined("403 Forbidden" if status.startswith(b"4") else "502 Bad Gateway")  # clients retry a 502
        return None


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter, count: int | None = None) -> None:
    """Copy `count` bytes, or else the whole stream and its end."""
    with suppress(OSError):
        while count != 0 and (data := await source.read(min(count or READ_BYTES, READ_BYTES))):
            count = None if count is None else count - len(data)
            sink.write(data)
            await sink.drain()
        if count is None and sink.can_write_eof():
            sink.write_eof()

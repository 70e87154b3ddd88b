"""The gateway's end of a sandbox's network: sandbox-runtime's proxy, or a refusal where no host is granted."""

import asyncio
import json
import logging
import os
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from etdi.core.errors import EtdiError, ServerError
from etdi.core.jsontext import Object
from etdi.features.pinning.commands import LOADERS
from etdi.features.sandbox import engines
from etdi.features.sandbox.grants import Grants, allowing
from etdi.store.home import Home
from etdi.transports.process import end

_RECORDED = 100  # different destinations in one run, so that a server cannot flood the log
_START_SECONDS = 60
_REFUSAL = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Blocked:
    """Records each destination that a server was kept from, once."""

    def __init__(self, home: Home, name: str) -> None:
        self._home, self._name = home, name
        self._seen: set[str | None] = set()

    def record(self, host: str, port: object) -> None:
        permission = allowing(host, port)
        if permission not in self._seen and len(self._seen) < _RECORDED:
            self._seen.add(permission)
            log = logging.getLogger("etdi")
            log.warning("the sandbox blocked a connection, for lack of %s", permission or "a proper address")
            try:
                self._home.audit.append("connection-blocked", self._name, permission=permission)
            except EtdiError as error:
                log.error("%s", error)

    async def refuse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Stand in for the proxy where no host is granted: record the request's destination, and answer with 403."""
        with suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError):
            async with asyncio.timeout(5):
                target = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").partition(" ")[2].partition(" ")[0]
            url = urlsplit(target if "://" in target else f"//{target}")
            self.record(url.hostname or "", url.port or (443 if url.scheme == "https" else 80))
            writer.write(_REFUSAL)
        writer.close()


async def start_proxy(stack: AsyncExitStack, grants: Grants, blocked: Blocked) -> Object:
    """Start sandbox-runtime's filtering proxy, and return its `socket` and `token`. It ends with `stack`."""
    process = await asyncio.create_subprocess_exec(
        "node",
        Path(__file__).with_name("proxy.mjs"),
        str(engines.runtime()),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        env={name: value for name, value in os.environ.items() if name not in LOADERS},
        cwd="/",
        start_new_session=True,
    )
    stdin, stdout = process.stdin, process.stdout
    assert stdin and stdout
    stack.push_async_callback(end, process)
    config = {
        "network": {"allowedDomains": grants.allow_list, "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []},
    }
    stdin.write(json.dumps(config).encode() + b"\n")
    try:
        async with asyncio.timeout(_START_SECONDS):
            ready: Object = json.loads(await stdout.readline())
            while not Path(ready["socket"]).exists():
                await asyncio.sleep(0.005)
    except (ValueError, LookupError, TimeoutError):
        raise ServerError("the sandbox's proxy did not start, so the server was not started") from None

    async def report() -> None:
        async for line in stdout:
            blocked.record(**json.loads(line))

    stack.callback(asyncio.create_task(report()).cancel)
    return ready

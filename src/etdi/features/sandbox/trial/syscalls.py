"""Reading from strace's output which paths and addresses a server has tried."""

import os
import re
from enum import Enum, auto
from pathlib import Path
from typing import IO

from msgspec import Struct

# Every byte of a string is written in hex, so that no path can pass for strace's own punctuation. Naming the statuses
# makes strace print each call on one line. -y adds the folder from which a relative path starts.
OPTIONS = (
    *("-f", "-qq", "-y", "-xx", "--seccomp-bpf"),
    *("-e", "trace=%file,bind,connect", "-e", "status=successful,failed", "-e", "signal=none"),
)

_LINE_BYTES = 1 << 16
_KEPT = 50_000  # different accesses
_CALL = re.compile(rb"(\d+) +(\w+)\((.*)\) += (?:-1 (\w+))?")
_PATH = re.compile(rb'(?:(AT_FDCWD|\d)<([\\x0-9a-f]+)>, )?"([\\x0-9a-f]*)"')
_ADDRESS = re.compile(rb'port=htons\((\d+)\), sin_addr=inet_addr\("([\\x0-9a-f.]+)"')


class Use(Enum):
    LOOK = auto()  # to see whether it exists
    READ = auto()
    WRITE = auto()  # to a file, which may be new
    REPLACE = auto()  # to rename, link or remove it, which changes its folder
    MAKE_FOLDER = auto()


_USES = {
    **dict.fromkeys(["open", "openat", "openat2", "execve", "chdir"], Use.READ),
    **dict.fromkeys(["stat", "lstat", "newfstatat", "statx", "access", "faccessat", "faccessat2"], Use.LOOK),
    **dict.fromkeys(["creat", "truncate"], Use.WRITE),
    **dict.fromkeys(["rename", "renameat", "renameat2", "unlink", "unlinkat", "rmdir"], Use.REPLACE),
    **dict.fromkeys(["mkdir", "mkdirat"], Use.MAKE_FOLDER),
}


class Access(Struct, frozen=True):
    """One try at a path. `was_missing` says that the sandbox did not have it, or its folder."""

    path: Path
    use: Use
    was_missing: bool


class Syscalls:
    """What one trial's processes asked of the kernel."""

    def __init__(self, cwd: Path) -> None:
        self.accesses: set[Access] = set()
        self.addresses: set[tuple[str, int]] = set()  # those that it failed to reach without the proxy
        self.binds_unix_socket = False
        self._cwd = cwd
        self._folders: dict[bytes, Path] = {}  # the working folder of each process, as last seen

    def read(self, stream: IO[bytes]) -> None:
        """Read a stream to its end. The server can write to it too, so a line that makes no sense is skipped."""
        while line := stream.readline(_LINE_BYTES):
            if len(self.accesses) + len(self.addresses) + len(self._folders) < _KEPT and (call := _CALL.match(line)):
                try:
                    self._take(call[1], call[2].decode(), call[3], call[4])
                except ValueError:
                    continue

    def _take(self, process: bytes, name: str, arguments: bytes, error: bytes | None) -> None:
        if name == "bind":
            self.binds_unix_socket |= b"AF_UNIX" in arguments
        elif name == "connect" and error and (address := _ADDRESS.search(arguments)):
            self.addresses.add((_text(address[2]), int(address[1])))
        elif (use := _USES.get(name)) and error != b"EEXIST":
            if name.startswith("open") and re.search(rb"O_WRONLY|O_RDWR|O_CREAT", arguments):
                use = Use.WRITE
            for descriptor, folder, path in _PATH.findall(arguments)[: 2 if name.startswith("rename") else 1]:
                if descriptor == b"AT_FDCWD":
                    self._folders[process] = Path(_text(folder))
                start = Path(_text(folder)) if folder else self._folders.get(process, self._cwd)
                if path and start.is_absolute():
                    self.accesses.add(Access(Path(os.path.normpath(start / _text(path))), use, error == b"ENOENT"))


def _text(escaped: bytes) -> str:
    if not escaped.startswith(b"\\"):
        return escaped.decode()
    if "\0" in (text := os.fsdecode(bytes.fromhex(escaped.replace(b"\\x", b"").decode()))):
        raise ValueError("no path holds a NUL character")
    return text

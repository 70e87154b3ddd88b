"""The pin as it is stored, and which differences between two pins are changes. No I/O."""

import re

from msgspec import Struct, ValidationError, convert, to_builtins
from msgspec.structs import replace

from etdi.core.definitions.baseline import Source

# A launcher writes these by itself, on the first start.
LOCK_FILES = frozenset({"uv.lock", "package-lock.json", "bun.lock", "deno.lock"})
_RUNTIME_VERSION = re.compile(r"(?<=python3)\.\d+|(?<=versions/)(node/)?v?\d[\d.]*")
Variables = dict[str, list[str]]  # each with the digests of all its accepted values, as hosts differ


class CodePin(Struct, frozen=True, omit_defaults=True):
    format: int
    launcher: str = ""
    places: list[str] = []  # where `launcher` led, so that another name for that program is no change
    options: list[str] = []  # masked: a digest stands for each value that could be a secret
    through: list[str] = []  # the shells that start the launcher
    entry: str = ""  # a path, a package's name or an image's name; the digest of code that stands on the command line
    request: str = ""  # what the command asks the registry for, such as `name@latest`
    version: str = ""
    integrity: str = ""
    root: str = ""
    files: dict[str, str] = {}  # SHA-256 by path from `root`
    variables: Variables = {}
    unpinned: str = ""  # why the above does not settle what runs: "launcher", "unresolved" or "missing"

    @property
    def source(self) -> Source:
        return dict(to_builtins(self))

    @classmethod
    def of(cls, source: Source) -> "CodePin | None":
        """None for a URL, or for a server that was accepted with the pin off."""
        try:
            return convert(source, cls)
        except ValidationError:
            return None


def merged(first: Variables, second: Variables) -> Variables:
    return {name: sorted({*first.get(name, ()), *second.get(name, ())}) for name in sorted(first | second)}


def _timeless(path: str) -> str:
    """An update of Python or Node can move it, with the packages that are installed in it."""
    return _RUNTIME_VERSION.sub("", path)


def same_launcher(accepted: CodePin, launcher: str, places: list[str]) -> bool:
    before, now = ({*map(_timeless, paths)} for paths in (accepted.places, places))
    return _timeless(accepted.launcher) == _timeless(launcher) or not before.isdisjoint(now)


def settle(accepted: CodePin | None, now: CodePin) -> CodePin:
    """`accepted` itself, unless `now` is a change."""
    if accepted is None:
        return now
    # Hosts pass different environments, so an accepted variable may be absent, and stays accepted.
    now = replace(now, variables=merged(accepted.variables, now.variables))
    if same_launcher(accepted, now.launcher, now.places):
        now = replace(now, launcher=accepted.launcher, places=accepted.places)
    same = replace(now, files={k: v for k, v in now.files.items() if k in accepted.files or k not in LOCK_FILES})
    if (_timeless(now.entry), _timeless(now.root)) == (_timeless(accepted.entry), _timeless(accepted.root)):
        same = replace(same, entry=accepted.entry, root=accepted.root)
    if now.version or now.integrity:  # two requests for one version run the same code
        same = replace(same, request=accepted.request, integrity=now.integrity or accepted.integrity)
    if now.files:  # a program is taken for a launcher by its arguments, which do not count
        same = replace(same, request=accepted.request, unpinned=accepted.unpinned)
    return accepted if same == accepted else now

"""Defines the pin, and decides which differences between two pins are changes. It does no I/O."""

import re

from msgspec import Struct, ValidationError, convert, to_builtins
from msgspec.structs import replace

from etdi.core.definitions.baseline import Source
from etdi.core.definitions.comparison import Comparison
from etdi.core.verdict import Code, Denial

# The endings of files that hold code.
PYTHON = (".py", ".pyw", ".pyc", ".so", ".pyd")
JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".jsx", ".tsx", ".node", ".wasm")
CODE = (*PYTHON, *JAVASCRIPT, ".sh", ".bash", ".rb", ".pl", ".pm", ".php", ".jar", ".dll", ".dylib", ".exe")
# A launcher writes these by itself at the first start, so a new one is no change.
LOCK_FILES = frozenset({"uv.lock", "package-lock.json", "bun.lock", "deno.lock"})
_RUNTIME_VERSION = re.compile(r"(?<=python3)\.\d+|(?<=versions/)(node/)?v?\d[\d.]*")
TEST_FOLDERS = frozenset({"test", "tests", "__tests__", "__mocks__"})
_TEST_FILE = re.compile(
    r"(test_.*|.*_test|tests?|conftest|noxfile)\.py|(.*\.(test|spec)|(jest|vitest)\.(config|setup))\.[cm]?[jt]sx?"
)
FORMAT = 2
_REMEMBERED_ADDRESSES = 8  # how many other hosts' addresses stay accepted
Variables = dict[str, list[str]]  # by name, the digests of all accepted values: each host may pass another


class CodePin(Struct, frozen=True, omit_defaults=True):
    """A description of the code that a command runs.

    Its fields are stored in the baseline, and are part of its fingerprint.
    """

    format: int  # 1 has no lock and no addresses, and stays in force until the user accepts a stronger pin
    launcher: str = ""
    places: list[str] = []  # what `launcher` resolved to, so that another name for that program is no change
    options: list[str] = []  # masked: a digest stands for each value that could be a secret
    through: list[str] = []  # the shells that start the launcher
    entry: str = ""  # a path, a package's name or an image's name; the digest of code that stands on the command line
    request: str = ""  # what the command asks the registry for, such as `name@latest`
    version: str = ""
    integrity: str = ""
    lock: str = ""  # the digest of the lock, which fixes the contents of the package and of all its dependencies
    dependencies: dict[str, str] = {}  # the lock's other packages, each with its versions
    scripts: list[str] = []  # the lock's packages, as `name@version`, that run code when they are installed
    unhashed: list[str] = []  # the lock's packages for which the registry gave no hash
    python: str = ""  # the minor version that the lock was made for
    addresses: list[str] = []  # masked: the URLs and hosts among the server's own arguments
    other_addresses: list[list[str]] = []  # those that were accepted before, as another host may still pass them
    starts: list[str] = []  # masked: what the server's arguments tell it to start, which is itself not pinned
    root: str = ""
    files: dict[str, str] = {}  # SHA-256 by path from `root`
    variables: Variables = {}  # those that make a runtime load more code, such as PYTHONPATH
    unpinned: str = ""  # why the above does not settle what runs: "launcher", "option", "unresolved" or "missing"

    @property
    def source(self) -> Source:
        """The pin as the baseline stores it."""
        return dict(to_builtins(self))

    def asks_for(self, request: str) -> bool:
        """Whether this is the pin of a command with this request to a registry."""
        return bool(request) and self.request.removesuffix("@latest") == request.removesuffix("@latest")

    @classmethod
    def of(cls, source: Source) -> "CodePin | None":
        """Read a stored pin. Returns None for a remote server, or for one that was accepted with the pin off."""
        try:
            return convert(source, cls)
        except ValidationError:
            return None


def is_test(path: str) -> bool:
    """Whether a file is one of its project's tests, going by its path in the pin."""
    *folders, name = path.split("/")
    return not path.startswith("/") and (not TEST_FOLDERS.isdisjoint(folders) or bool(_TEST_FILE.fullmatch(name)))


def merged(first: Variables, second: Variables) -> Variables:
    """Return the variables of both pins, each with the values of both."""
    return {name: sorted({*first.get(name, ()), *second.get(name, ())}) for name in sorted(first | second)}


def _without_runtime_version(path: str) -> str:
    """Drop Python's or Node's version from a path. An update moves the runtime and its packages, which is no change."""
    return _RUNTIME_VERSION.sub("", path)


def same_launcher(accepted: CodePin, launcher: str, places: list[str]) -> bool:
    """Whether a launcher is the accepted one, by its name or by the program that it resolves to."""
    before, now = ({*map(_without_runtime_version, paths)} for paths in (accepted.places, places))
    return _without_runtime_version(accepted.launcher) == _without_runtime_version(launcher) or not before.isdisjoint(
        now
    )


def settle(accepted: CodePin | None, now: CodePin) -> CodePin:
    """Return the `accepted` object itself if `now` describes the same code, and otherwise the pin to review.

    Callers tell the two apart with `is`.
    """
    if accepted is None:
        return now
    # Hosts pass different environments, so an accepted variable may be absent, and stays accepted.
    now = replace(now, variables=merged(accepted.variables, now.variables))
    if same_launcher(accepted, now.launcher, now.places):
        now = replace(now, launcher=accepted.launcher, places=accepted.places)
    if accepted.format == FORMAT and now.entry == accepted.entry:
        now = _with_accepted_addresses(accepted, now)
    same = replace(now, files={k: v for k, v in now.files.items() if k in accepted.files or k not in LOCK_FILES})
    if same.files:  # a test is left out unless the server loads it, and older pins hold them all
        same = replace(same, files={k: v for k, v in accepted.files.items() if is_test(k)} | same.files)
    if accepted.format < FORMAT:
        unpinned = accepted.unpinned if now.starts else now.unpinned
        same = replace(same, format=accepted.format, addresses=[], other_addresses=[], starts=[], unpinned=unpinned)
    elif now.addresses in (accepted.addresses, *accepted.other_addresses):
        same = replace(same, addresses=accepted.addresses, other_addresses=accepted.other_addresses)
    if (_without_runtime_version(now.entry), _without_runtime_version(now.root)) == (
        _without_runtime_version(accepted.entry),
        _without_runtime_version(accepted.root),
    ):
        same = replace(same, entry=accepted.entry, root=accepted.root)
    if now.version or now.integrity:  # two requests for one version run the same code
        same = replace(same, request=accepted.request, integrity=now.integrity or accepted.integrity)
    # A program is marked as an unknown launcher if an argument names a script. The same files are the same code anyway.
    if now.files:
        same = replace(same, request=accepted.request, unpinned=accepted.unpinned)
    return accepted if same == accepted else now


def _with_accepted_addresses(accepted: CodePin, now: CodePin) -> CodePin:
    """Keep the addresses that were accepted, so that two hosts with one each need one review each."""
    others = [each for each in (accepted.addresses, *accepted.other_addresses) if each != now.addresses]
    return replace(now, other_addresses=others[:_REMEMBERED_ADDRESSES])


def stronger(accepted: CodePin, now: CodePin) -> CodePin | None:
    """Return the pin to offer in place of one of an older format, or None if `now` holds or tells nothing more."""
    if accepted.format >= now.format:
        return None
    is_more = now.lock or now.addresses or now.starts or bool(now.unpinned) != bool(accepted.unpinned)
    return replace(now, variables=merged(accepted.variables, now.variables)) if is_more else None


def to_report(now: CodePin, accepted: CodePin | None, waiting: CodePin | None, *, is_for_review: bool) -> CodePin:
    """Choose the pin to store for the code that is about to run, given the one that is `waiting` for review.

    It is the accepted pin if that describes the same code, else the waiting one if that does, and else `now`. So the
    fingerprint under review stays the same when a host and a shell spell one command in two ways.
    """
    if waiting and is_for_review:
        # A review runs in the user's shell, which lacks the variables that only a host sets. It must still show them,
        # or they could never be accepted.
        now = replace(now, variables=merged(waiting.variables, now.variables))
    now = settle(accepted, now)
    if now is not accepted and waiting and waiting.variables == now.variables and settle(waiting, now) is waiting:
        return waiting
    return now


def denial_of(comparison: Comparison) -> Denial | None:
    """Deny if the code has changed, or if the server was never listed, since later checks need its definitions.

    Any other block waits for the baseline's check, so that a bad signature is reported under its own code.
    """
    block = comparison.block
    return block if block and (comparison.current is None or block.code is Code.CODE_CHANGED) else None

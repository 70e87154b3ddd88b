"""Collects the files that are a server's own code, and hashes them.

`walk` takes a whole project. `reachable` takes a lone script and follows what it imports or names. It scans with
regular expressions and not with a parser, so that it also follows names in strings and in files that this Python cannot
parse. Taking a file too many costs a review, while missing one leaves code unpinned.
"""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice, product, takewhile
from pathlib import Path

from etdi.core.errors import UsageError
from etdi.features.pinning.rules import CODE, JAVASCRIPT, LOCK_FILES, PYTHON

MAX_FILES = 20_000
MAX_ENTRIES = 200_000  # of any kind, in the folders that are searched
MAX_BYTES = 2 << 30
_SCANNED_BYTES = 4 << 20  # a larger file is a bundle, which holds its imports

SITES = ("site-packages", "dist-packages")
PYTHON_MARKERS = ("pyproject.toml", "setup.py")
MARKERS = ("package.json", *PYTHON_MARKERS, "deno.json")
_MANIFESTS = LOCK_FILES | {*MARKERS, "setup.cfg", "requirements.txt", "uv.toml", "poetry.lock", "tsconfig.json"}
_MANIFESTS |= {"npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml", ".npmrc"}
_NOT_OWN = {"node_modules", "__pycache__", *SITES}
_GENERATED = ("pyvenv.cfg", "conda-meta", "bdist.")  # these mark an environment, or the build folder of setuptools
_PRODUCT = {"src", "lib", "dist", "build", "bin", "out", "server"}
_TEMPORARY = ("/tmp", "/var/tmp", "/private/tmp", "/private/var/folders/*/*/T", "AppData/Local/Temp")
ETDI = Path(__file__).resolve().parents[2]
Dotted = tuple[str, ...]

_PYTHON_IMPORT = re.compile(
    rb"from[ \t]+([\w.]+)[ \t]+import\b[ \t]*(\([^)]{0,4000}|[\w, \t*]+)|import[ \t]+([\w., \t]+)"
    rb"|import(?:_module|__)\(\s*f?[\"']([\w.]+)"
)
_SEARCH_EXTENDED = re.compile(rb"sys\.path\.(?:insert|append)\(([^\n\0]{0,300})")
_RELATIVE = re.compile(rb"[\"'`](\.\.?/[^\"'`\n\0]{0,200})[\"'`]")
_LOADED_FILE = re.compile(rb"\.(?:py|[cm]?js|ts|sh|rb|pl|php|jar)(?![\w.])")
COMPUTED_IMPORT = re.compile(rb"import(?:_module|__)\(\s*(?![\"'][\w.]+[\"']\s*[,)])|import\([a-z`]|require\([a-z`]")


def is_shared(folder: Path) -> bool:
    """Whether a folder holds unrelated things, as the home folder and /tmp do, and so is never a project.

    Variables such as TMPDIR are not used: only some hosts pass them, and all must get the same pin.
    """
    user = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 - never raises
    temporary = any(map(folder.match, _TEMPORARY))
    return temporary or folder in (folder.parent, user, user / "Desktop", user / "Documents", user / "Downloads")


def project_of(start: Path, markers: Sequence[str] = MARKERS) -> Path | None:
    """Return the nearest folder, from `start` up, that has a manifest. The search stops at a shared folder."""
    for folder in takewhile(lambda folder: not is_shared(folder), (start, *start.parents)):
        # Builds leave a package.json in dist/ that only states the type of its modules.
        if any((folder / marker).is_file() for marker in markers) and folder.name not in ("dist", "esm", "cjs"):
            return folder
    return None


def is_product(entry: Path, project: Path) -> bool:
    """Whether `entry` is what the project makes, and not a script that only lives there, as one in tests/ does."""
    steps = entry.relative_to(project).parts
    if len(steps) < 2 or steps[0] in _PRODUCT or "node_modules" in project.parts:
        return True
    return not steps[0].startswith("test") and (project / steps[0] / "__init__.py").is_file()


def manifests(folder: Path) -> list[Path]:
    """Return the manifests and lock files in a folder."""
    return [folder / name for name in _MANIFESTS if (folder / name).is_file()]


def _too_large(folder: object, what: str) -> UsageError:
    return UsageError(
        f"the server's code cannot be pinned, as {folder} holds more than {what}."
        " The user can move the server to a folder of its own, or set `pin = false` for it"
    )


def walk(root: Path) -> Iterator[Path]:
    """Yield the code files and manifests below `root`. Links are followed, and each folder is entered once."""
    waiting, seen, entries = [root], {root.resolve(), *root.resolve().parents}, 0
    linked: list[Path] = []  # entered last, so that a file gets its real path if that is below `root` too
    while waiting or linked:
        folder = (waiting or linked).pop()
        real = folder.resolve()
        if folder != root and real in seen:
            continue
        seen.add(real)
        try:
            with os.scandir(folder) as listing:
                found = list(islice(listing, MAX_ENTRIES + 1))
        except (PermissionError, FileNotFoundError):
            continue
        if (entries := entries + len(found)) > MAX_ENTRIES:
            raise _too_large(root, f"{MAX_ENTRIES:,} files and folders")
        names = {entry.name for entry in found}
        generated = folder != root and any(name.startswith(_GENERATED) for name in names)
        if generated and not any(name.startswith("__init__.") for name in names):  # Python would import that
            continue
        for entry in sorted(found, key=lambda entry: entry.name):
            name, is_link = entry.name, entry.is_symlink()
            if is_link and not os.path.exists(entry):  # noqa: PTH110 - false for a loop, too
                continue
            if entry.is_dir():
                if name not in _NOT_OWN and not name.startswith("."):
                    (linked if is_link else waiting).append(folder / name)
            # Node loads a file `x` in place of `x.js`.
            elif (name.endswith(CODE) or name in _MANIFESTS or f"{name}.js" in names) and entry.is_file():
                yield folder / name


def names_in(folder: Path) -> list[str]:
    """List a folder. One that cannot be read counts as empty."""
    try:
        return os.listdir(folder)  # noqa: PTH208 - names only
    except OSError:
        return []


def _by_stem(folder: Path) -> dict[str, list[str]]:
    """Group the names in a folder by their part before the first dot."""
    found: dict[str, list[str]] = {}
    for name in names_in(folder):
        found.setdefault(name.partition(".")[0], []).append(name)
    return found


class _Modules:
    """Resolves Python imports to the files that they could load.

    It remembers what it has resolved, to do nothing twice.
    """

    def __init__(self, search: Sequence[Path], libraries: set[str]) -> None:
        self._search, self._libraries = set(search), libraries
        self._imports: set[Dotted] = set()
        self._by_stem = cache(_by_stem)
        self._walked: set[Path] = set()

    def imported(self, path: Path, text: bytes) -> Iterator[Path]:
        """Yield the files that the imports in one file could load.

        If the file extends `sys.path`, earlier imports are resolved in the new folders too.
        """
        added = {_added_folder(path, os.fsdecode(call)) for call in _SEARCH_EXTENDED.findall(text)} - self._search
        self._search |= added
        for folder, dotted in product(added, self._imports):
            yield from self.below(folder, dotted)
        for name in set(imported_names(text)):
            dotted = tuple(filter(None, name.split(".")))
            if dots := len(name) - len(name.lstrip(".")):
                if path.parent not in self._search:  # a top-level file cannot import relatively, so it is prose
                    yield from self.below(_above(path, dots), dotted)
            elif dotted not in self._imports:
                self._imports.add(dotted)
                yield from (file for folder in self._search for file in self.below(folder, dotted))

    def below(self, folder: Path, dotted: Dotted) -> Iterator[Path]:
        """Yield the files in `folder` that importing a dotted name could load. A package counts whole."""
        for name in dotted:
            if name == "*":
                yield from self._all(folder)
            named = [folder / entry for entry in self._by_stem(folder).get(name, ())]
            yield from (path for path in named if path.name.endswith(PYTHON) and path.is_file())
            if folder / name in named and "__init__" in self._by_stem(folder / name):
                yield from self._all(folder / name)
                return
            # A plain folder loses against a library of its name. Otherwise only what is imported from it counts.
            if folder / name not in named or (name in self._libraries and folder in self._search):
                return
            folder /= name

    def _all(self, folder: Path) -> Iterator[Path]:
        if folder not in self._walked and folder.is_dir():
            self._walked.add(folder)
            yield from walk(folder)


def _above(path: Path, steps: int) -> Path:
    return path.parents[min(steps, len(path.parents)) - 1]


def _added_folder(path: Path, call: str) -> Path:
    """Guess the folder that a call such as `sys.path.insert(0, Path(__file__).parent / "lib")` adds."""
    steps = max(len(re.findall(r"\bparent\b|dirname", call)), 1)
    return Path(os.path.normpath(_above(path, steps).joinpath(*re.findall(r"[\"']([^\"']*)[\"']", call))))


def reachable(entry: Path, search: Sequence[Path], installed: Iterable[str] = ()) -> set[Path]:
    """Collect a script, the files near it that it imports or names, and theirs in turn.

    Python looks for modules in `search`. `installed` names the libraries in its environment, which are not pinned.
    """
    libraries = {*sys.stdlib_module_names, *installed}
    modules = _Modules(search, libraries)
    # A file with a library's name is loaded in its place, also by the libraries that the script uses.
    beside = {*_by_stem(entry.parent)} if entry.parent in search else set()
    waiting = [entry, *(path for name in libraries & beside for path in modules.below(entry.parent, (name,)))]
    found: set[Path] = set()
    while waiting:
        path = waiting.pop()
        if path in found or (path != entry and path.is_relative_to(ETDI)):
            continue
        found.add(path)
        if len(found) > MAX_FILES:
            raise _too_large(entry.parent, f"{MAX_FILES:,} code files")
        text = source_of(path)
        waiting += named_files(path, text)
        if search and not path.name.endswith(JAVASCRIPT):
            waiting += modules.imported(path, text)
        if path.parent == entry.parent and COMPUTED_IMPORT.search(text):  # it could load any neighbour
            kin = JAVASCRIPT if path.name.endswith(JAVASCRIPT) else PYTHON
            waiting += [near for near in path.parent.iterdir() if near.name.endswith(kin) and near.is_file()]
    return found


def source_of(path: Path) -> bytes:
    """Read as much of a file as is scanned for imports. A binary or unreadable file gives nothing."""
    try:
        with path.open("rb") as file:
            text = file.read(_SCANNED_BYTES)
    except OSError:
        return b""
    return b"" if b"\0" in text[:1024] else text


def imported_names(text: bytes) -> Iterator[str]:
    """Yield the dotted names that Python source imports. One that ends in `*` stands for all that is below it."""
    for match in _PYTHON_IMPORT.finditer(text):
        source, taken, modules, computed = (os.fsdecode(group or b"") for group in match.groups())
        yield from (f"{source.removesuffix('.')}.{name}" for name in re.findall(r"\w+|\*", taken))
        yield from (part.split()[0] for part in modules.split(",") if part.strip())
        if computed.strip("."):
            yield computed + "*" * computed.endswith(".")


def named_files(path: Path, text: bytes) -> Iterator[Path]:
    """Yield the code files that `text` names by a path relative to its own folder."""
    names = set()
    if path.name.endswith(JAVASCRIPT):
        for relative in map(os.fsdecode, set(_RELATIVE.findall(text))):
            stem = relative.removesuffix(".js")  # TypeScript imports x.ts as x.js
            names |= {relative, *(stem + tail + end for tail in ("", "/index") for end in JAVASCRIPT)}
    for match in _LOADED_FILE.finditer(text):
        before = text[max(match.start() - 200, 0) : match.start()]
        stem = os.fsdecode(re.split(rb"[^\w./-]", before)[-1])
        # In Python and JavaScript, a name outside quotes is only prose.
        if text[match.end() : match.end() + 1] in (b'"', b"'") or not path.name.endswith(PYTHON + JAVASCRIPT):
            names |= {stem + match[0].decode(), stem.partition("/")[2] + match[0].decode()}  # or after a $FOLDER/
    for name in names:
        near = os.path.normpath(path.parent / name)
        if os.path.isfile(near) and (near.endswith(CODE) or os.path.isfile(f"{near}.js")):  # noqa: PTH113 - false for an overlong name, too
            yield Path(near)


def hashes(root: Path, files: Iterable[Path]) -> dict[str, str]:
    """Hash each file, by its path from `root`. Raises `UsageError` past the limits."""
    found: dict[str, str] = {}
    size = 0
    for path in files:
        try:
            with path.open("rb") as file:
                size += os.fstat(file.fileno()).st_size
                if size > MAX_BYTES or len(found) >= MAX_FILES:
                    raise _too_large(root, f"{MAX_FILES:,} code files or {MAX_BYTES >> 30} GiB of code")
                mark = hashlib.file_digest(file, "sha256").hexdigest()
        except FileNotFoundError:
            continue
        except PermissionError:
            mark = "unreadable"
        found[(path.relative_to(root) if path.is_relative_to(root) else path).as_posix()] = mark
    return dict(sorted(found.items()))

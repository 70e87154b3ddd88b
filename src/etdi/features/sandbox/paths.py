"""Finding on the disk what a server needs, what it is granted, and what it must not reach."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from etdi.core.definitions.permissions import Files
from etdi.core.errors import ConfigError
from etdi.features.hosts import known, protected_files
from etdi.features.pinning import python, tree
from etdi.features.pinning.context import environment_of
from etdi.features.pinning.files import ServerCode
from etdi.features.sandbox.grants import Grants
from etdi.features.sandbox.layout import PRIVATE_HOME, TEMPORARY, Layout, within
from etdi.store import project
from etdi.store.home import Home

_SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /nix/store /etc/alternatives /etc/ld.so.cache /etc/localtime /etc/hosts
    /etc/nsswitch.conf /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/ca-trust
    /etc/ca-certificates /etc/mime.types /etc/timezone /etc/os-release /etc/fonts /var/cache/fontconfig
    /etc/chromium.d
"""
_KERNEL = [Path("/proc"), Path("/sys"), Path("/dev")]
_LINKS = 40  # as many as the kernel follows


def trace(path: Path) -> tuple[Path, dict[Path, str]]:
    """Resolve a path. Also returns each symbolic link on the way with its target, which the sandbox needs too."""
    links: dict[Path, str] = {}
    for _ in range(_LINKS):
        link = next((step for step in (*reversed(path.parents), path) if os.path.islink(step)), None)  # noqa: PTH114
        if link is None:
            break
        links[link] = str(link.readlink())
        path = Path(os.path.normpath(link.parent / links[link] / path.relative_to(link)))
    return path, links


def runtime_of(program: Path) -> Iterator[Path]:
    """Yield the paths that an interpreter or a launcher needs: itself, its libraries and its virtual environment."""
    yield program
    real = program.resolve()
    if real.parent.name == "bin":
        prefix = real.parent.parent
        yield from (path for path in (prefix / "lib", prefix / "lib64") if path.resolve().is_relative_to(prefix))
    if environment := environment_of(program):
        yield environment
        yield from _editable(python.sites(environment))


def packages_in(sites: list[Path]) -> list[Path]:
    """Return Python's site folders, and the folders of the editable installs in them."""
    return [*sites, *_editable(sites)]


def _editable(sites: list[Path]) -> Iterator[Path]:
    """Yield the folders of editable installs.

    Any package can bring a .pth file that names any folder, so only a site folder or a Python project counts.
    """
    for folder in python.editable(sites):
        real = Path(os.path.realpath(folder))
        project = tree.project_of(real, tree.PYTHON_MARKERS)
        if real.name in tree.SITES or (project and project in (real, real.parent)):
            yield folder


def own_code(code: ServerCode, files: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """Return the paths of a server's code to show it, and the pinned files that are withheld as they lie elsewhere.

    Code gets a file pinned by naming it or linking to it, and that must not be a way to read the file.
    """
    root, shown, withheld = code.root.resolve(), [code.entry, *filter(None, [code.starter])], []
    only_beside = tree.is_shared(root)
    for path in {*files, code.root / "package.json"} - {*shown}:
        real = Path(os.path.realpath(path))
        if real.suffix != path.suffix or not (real.parent == root if only_beside else real.is_relative_to(root)):
            withheld.append(real)
        elif not code.whole and path.name != ".npmrc":  # a script that stands among other files is shown without them
            shown.append(path)
    for folder in (code.root, *code.root.parents):
        shown += [path for path in [folder / "node_modules"] if os.path.realpath(path).endswith("/node_modules")]
    if code.whole:
        shown.append(code.root)
    return [*shown, *(runtime_of(code.interpreter) if code.interpreter else ())], withheld


def etdi_itself() -> Iterator[Path]:
    """Yield the paths of etdi's own code and of its Python."""
    yield from (*runtime_of(Path(sys.executable)), tree.ETDI)


def lay_out(home: Home, grants: Grants, needed: Iterable[Path], cwd: Path) -> Layout:
    """Work out a server's file system: the system's programs, what is `needed` to run it, and what is granted."""
    read, write, links = granted_paths(home, grants)
    # etdi runs outside the sandbox, so the server must not be able to change it.
    etdi = [path for path in etdi_itself() if within(path, write)]
    code = set()
    for path in (*map(Path, _SYSTEM.split()), *needed, *etdi):
        real, way = trace(Path(os.path.normpath(path)))
        if os.path.exists(real):  # noqa: PTH110 - never raises
            code.add(real)
            links |= way
    code = {path for path in code if code.isdisjoint(path.parents) or within(path, write)}

    folders, files = _out_of_reach(home, read | write | code)
    user = Path.home().resolve()
    if not within(TEMPORARY, read | write):
        # The server's HOME is a private folder. What it was granted of the user's home is found there too.
        inner = {path for path in (*read, *write, *links) if user in path.parents and not within(path, code)}
        outermost = (path for path in inner if inner.isdisjoint(path.parents))
        links |= {PRIVATE_HOME / path.relative_to(user): str(path) for path in outermost}
    if within(user, read) and not within(user, write) and any(path.parent == user for path in files):
        # A host saves its configuration by replacing the file, which removes the mount that covers it. So the
        # user's home is mounted entry by entry, without the hidden ones.
        read = _without(user, read, files | folders, links)
    return Layout(
        frozenset(code), frozenset(read), frozenset(write), links, frozenset(folders), frozenset(files), cwd.resolve()
    )


def anchored(grants: Grants, folder: Path | None, *, is_strict: bool = True) -> Grants:
    """Make the relative grants absolute, from the host's project `folder`. Without a folder they are left out.

    So is one whose path this project lacks. One that cannot be granted here raises `BadGrant` if `is_strict`.
    """

    def absolute(item: Files) -> Iterator[Files]:
        try:
            path = project.path_in(folder, item.path) if folder else None
        except ValueError as error:
            if is_strict:
                raise BadGrant(item.access, item.path, str(error)) from None
            return
        if path and os.path.exists(path):  # noqa: PTH110 - never raises
            yield Files(item.access, str(path))
        elif path and is_strict:
            logging.getLogger("etdi").warning("this project has no %a, so the server is not granted it", item.path)

    files = (each for item in grants.files for each in (absolute(item) if item.is_relative else [item]))
    return replace(grants, files=tuple(files))


def granted_paths(home: Home, grants: Grants) -> tuple[set[Path], set[Path], dict[Path, str]]:
    """Return the real paths that `anchored` grants let read and write, and the links to them. Raises `BadGrant`."""
    traced = {item: trace(Path(item.path).expanduser()) for item in grants.files}
    for item, (real, links) in traced.items():
        outer = [folder for folder, _ in traced.values() if _holds(folder, links) and not within(real, [folder])]
        if not os.path.exists(real):  # noqa: PTH110
            raise BadGrant(item.access, item.path, "names a path that does not exist")
        if outer:  # a server that can write there could have made the link
            raise BadGrant(item.access, item.path, "leads out of another granted folder by a symbolic link")
        if is_never_granted(home, real):
            raise BadGrant(item.access, item.path, "lies in etdi's home, /proc, /sys or /dev, which are never granted")
    read, write = ({traced[item][0] for item in traced if item.access == access} for access in ("read", "write"))
    return read, write, {link: to for _, links in traced.values() for link, to in links.items()}


def is_system(real: Path) -> bool:
    """Whether every sandbox may read this path."""
    return within(real, map(Path, _SYSTEM.split()))


def is_never_granted(home: Home, real: Path) -> bool:
    return within(real, [home.path.resolve(), *_KERNEL])


def _holds(folder: Path, paths: Iterable[Path]) -> bool:
    """Whether any of `paths` lies in `folder`."""
    return any(path.is_relative_to(folder) for path in paths)


class BadGrant(ConfigError):
    """A file permission names a path that cannot be granted."""

    def __init__(self, access: str, path: str, problem: str) -> None:
        super().__init__(f"the permission fs:{access}:{path} {problem}")
        self.permission, self.problem = f"fs:{access}:{path}", problem


def _without(user: Path, read: set[Path], hidden: set[Path], links: dict[Path, str]) -> set[Path]:
    """Return `read` with each granted folder from `user` upwards replaced by its entries, less the `hidden` ones.

    Entries that are symbolic links are added to `links` instead.
    """
    read = set(read)
    for folder in (*reversed(user.parents), user):
        if folder in read:
            read.remove(folder)
            for entry in {folder / name for name in tree.names_in(folder)} - hidden - {*_KERNEL}:
                if entry.is_symlink():
                    links[entry] = str(entry.readlink())
                else:
                    read.add(entry)
    return read


def _out_of_reach(home: Home, shown: set[Path]) -> tuple[set[Path], set[Path]]:
    """Return the folders and the files to hide: etdi's home, the hosts' configuration, and Unix sockets."""
    folders, files = {home.path.resolve()}, {place.path for place in protected_files.places(home)}
    for place in known.places():
        if place.project:
            files |= {folder / place.path.relative_to(place.project) for folder in (place.project, *shown)}
        elif place.path.parent.is_dir() and not _holds(place.path.parent.resolve(), [*shown, Path.home().resolve()]):
            folders.add(place.path.parent.resolve())
    files = {path.resolve() for path in files if os.path.isfile(path)}  # noqa: PTH113 - never raises
    with suppress(OSError):
        bound = (line.split(None, 7)[7:] for line in Path("/proc/net/unix").read_bytes().splitlines())
        for name in {os.fsdecode(name[0]) for name in bound if name and name[0].startswith(b"/")}:
            with suppress(OSError):
                if Path(name).is_socket():
                    files.add(Path(name).resolve())
    return folders, files

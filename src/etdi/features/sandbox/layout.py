"""The file system that a sandboxed server sees, as bubblewrap's options. No I/O."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

TEMPORARY = Path("/tmp")
PRIVATE_HOME = TEMPORARY / "home"
_ORIGINALS = Path("/dev/etdi-originals")


def within(path: Path, folders: Iterable[Path]) -> bool:
    """Whether `path` is one of `folders`, or lies below one."""
    return not {path, *path.parents}.isdisjoint(folders)


class Layout(Struct, frozen=True):
    """The paths that a server may read or write, and those that are hidden inside them.

    No path here passes through a symbolic link. Where two overlap, the deeper one applies.
    """

    code: frozenset[Path]  # read-only, also inside a folder that is writable
    read: frozenset[Path]
    write: frozenset[Path]
    links: dict[Path, str]  # the symbolic links that lead to the paths above, each with its target
    hidden_folders: frozenset[Path]
    hidden_files: frozenset[Path]
    cwd: Path
    guarded: frozenset[Path] = frozenset()  # read-only inside `write`, and they cannot be moved aside
    stand_ins: dict[Path, Path] = {}  # the files that are shown, read-only, at these paths
    # The rest is for a sandbox that is disposable: what is not mounted can be written, and vanishes with it.
    is_disposable: bool = False
    overlaid: frozenset[Path] = frozenset()  # the folders of `code` that get a writable layer
    copied: frozenset[Path] = frozenset()  # the files of `code` that `copies` puts in place
    empty: frozenset[Path] = frozenset()  # folders that exist, with nothing in them

    def copies(self) -> dict[Path, Path]:
        """Return the place at which each copied file is mounted. It must be copied from there before the start."""
        return {path: _ORIGINALS / str(number) for number, path in enumerate(sorted(self.copied - self.hidden_files))}

    def options(self) -> Iterator[str]:
        """Yield the options with which bubblewrap builds this file system."""
        # Mount what the server may see.
        shown = {path: "--ro-bind" for path in self.read if not within(path, self.write)}
        shown |= dict.fromkeys(self.code, "--ro-bind") | dict.fromkeys(self.write, "--bind")
        # Cover what is hidden inside those mounts. A folder's cover does for all that is in it.
        hidden = {path for path in self.hidden_folders | self.hidden_files if within(path, shown)}
        hidden -= {path for path in hidden if within(path, hidden - {path})}
        steps: dict[Path, tuple[object, ...]] = {path: (option, path, path) for path, option in shown.items()}
        steps |= {path: ("--overlay-src", path, "--tmp-overlay", path) for path in self.overlaid}
        for path, original in self.copies().items():
            del steps[path]
            steps[original] = ("--ro-bind", path, original)
        steps |= {path: ("--ro-bind", path, path) for path in self.guarded}
        for path in hidden | self.guarded:
            # Make each writable folder above it a mount point. That cannot be renamed, so the server cannot move
            # the folder aside and put a file of its own in that place.
            for parent in path.parents:
                nearest = next((above for above in (parent, *parent.parents) if above in shown), None)
                if nearest in self.write and not within(parent, self.guarded):
                    steps[parent] = ("--bind", parent, parent)
        for path in hidden:
            steps[path] = ("--tmpfs", path) if path in self.hidden_folders else ("--ro-bind", "/dev/null", path)
        steps |= {path: ("--ro-bind", source, path) for path, source in self.stand_ins.items()}
        steps |= {path: ("--symlink", to, path) for path, to in self.links.items() if not within(path, shown)}
        for folder in (self.cwd, *self.empty, *(path.parent for path in self.copied)):
            if not within(folder, shown):
                steps.setdefault(folder, ("--dir", folder))

        # The folders that lead to a mount below /tmp are read-only, so that a write there fails. In the private
        # /tmp it would succeed, and vanish unnoticed.
        below = (path for path in steps if TEMPORARY in path.parents[1:] and TEMPORARY not in shown)
        for way in {Path(*path.parts[:3]) for path in below} - {PRIVATE_HOME}:
            if steps.get(way, ("--dir",))[0] == "--dir":
                steps[way] = ("--tmpfs", way)
        own: dict[Path, tuple[object, ...]] = {Path("/proc"): ("--proc", "/proc"), Path("/dev"): ("--dev", "/dev")}
        # Root's processes may write to these even without a capability.
        own |= {Path(path): ("--ro-bind-try", path, path) for path in ("/proc/sys", "/proc/sysrq-trigger")}
        if TEMPORARY not in shown:
            own |= {TEMPORARY: ("--tmpfs", TEMPORARY), PRIVATE_HOME: ("--dir", PRIVATE_HOME)}
        for _, step in sorted((steps | own).items()):  # a folder before what is in it
            yield from map(str, step)
        for path in [path for path, step in steps.items() if step[0] == "--tmpfs"] + [Path("/")]:
            if path not in self.write and not self.is_disposable:
                yield from ("--remount-ro", str(path))
        yield from ("--chdir", str(self.cwd))

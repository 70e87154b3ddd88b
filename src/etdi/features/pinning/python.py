"""Finding a Python server's code without running any of it."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from etdi.features.pinning.context import CommandContext, environment_of
from etdi.features.pinning.tree import SITES, names_in


def sites(environment: Path | None) -> list[Path]:
    patterns = ("lib/*/site-packages", "Lib/site-packages")
    return [site for pattern in patterns for site in sorted(environment.glob(pattern))] if environment else []


def editable(folders: Iterable[Path]) -> list[Path]:
    """The folders that editable installs add to the search."""
    added: list[Path] = []
    for site in folders:
        for name in sorted(names_in(site)):
            with suppress(OSError):
                if name.endswith(".pth"):
                    lines = os.fsdecode((site / name).read_bytes()).splitlines()
                    added += [site / line for line in lines if line and not line.startswith(("#", "import"))]
                elif name.startswith("__editable__") and name.endswith("finder.py"):  # from setuptools
                    mapping = re.search(r"^MAPPING.*", os.fsdecode((site / name).read_bytes()), re.MULTILINE)
                    added += [Path(path).parent for path in re.findall(r": '([^']+)'", mapping[0] if mapping else "")]
    return added


def from_variable(context: CommandContext) -> list[Path]:
    return [context.folder / part for part in context.env.get("PYTHONPATH", "").split(os.pathsep) if part]


def user_base(context: CommandContext) -> Path:
    return Path(context.env.get("PYTHONUSERBASE") or Path(context.env.get("HOME", "/"), ".local"))


def installed_beside(script: Path, interpreter: Path | None) -> list[Path]:
    """The package folders that belong to a console script's bin folder, those of its own Python first."""
    version = interpreter.resolve().name if interpreter else ""
    found = [site for name in SITES for site in sorted(script.parent.parent.glob(f"lib*/python*/{name}"))]
    return sorted(found, key=lambda site: site.parent.name != version)


def asked_path(context: CommandContext, interpreter: Path | None) -> list[Path]:
    """Outside a virtual environment, only the interpreter knows where it looks.

    It is asked only if the command names it, and with -S, as a package's .pth file is code.
    """
    if context.launch.launcher != "python" or context.launcher_changed:
        return []
    environment = environment_of(interpreter)
    if environment and not re.search(rb"system-site-packages\s*=\s*true", (environment / "pyvenv.cfg").read_bytes()):
        return []
    question = r"import site; print(site.getusersitepackages(), *site.getsitepackages(), sep='\n')"
    return [Path(line) for line in (context.ask(interpreter, "-ISc", question) or "").splitlines()]


def console_module(text: bytes) -> str | None:
    """The module that an installer's console script calls."""
    match = re.search(rb"^\s*from ([\w.]+) import \w+\s*$", text, re.MULTILINE)
    return match[1].decode() if match and b"sys.exit(" in text and b"sys.argv[0]" in text and len(text) < 1000 else None


def distribution(site: Path, module: str) -> tuple[str, str] | None:
    """The name and version of what installed `module`, if that came from an index."""
    infos = [name for name in names_in(site) if name.endswith(".dist-info")]
    owns = re.compile(rb"^%b[/.]" % re.escape(module.encode()), re.MULTILINE)
    for info in sorted(infos, key=lambda name: not name.lower().startswith(f"{module.lower()}-")):
        with suppress(OSError):
            if owns.search((site / info / "RECORD").read_bytes()):
                name, _, version = info.removesuffix(".dist-info").partition("-")
                return None if (site / info / "direct_url.json").exists() else (name, version)
    return None


def drop_bytecode(files: Iterable[Path], accepted: float) -> bool:
    """Python runs a cached file without comparing it with its source, so the cache is deleted.

    An installed package's, or one that cannot be deleted, may stay if it is from before `accepted`. That goes by
    the inode's change time, which a program cannot set. Returns whether all other caches are gone.
    """
    gone = True
    sources = {(path.parent, path.stem): path for path in files if path.suffix == ".py"}
    for folder in {folder for folder, _ in sources}:
        for name in names_in(folder / "__pycache__"):
            cache, source = folder / "__pycache__" / name, sources.get((folder, name.partition(".")[0]))
            try:
                if source is None:
                    continue
                recent = max(_changed(cache), _changed(source), _changed(cache.parent)) >= accepted
                with suppress(*() if recent else (OSError,)):
                    if recent or set(SITES).isdisjoint(folder.parts):
                        cache.unlink()
            except FileNotFoundError:
                pass
            except OSError:
                gone = False
    return gone


def _changed(path: Path) -> float:
    # On Windows that time is the file's creation, so no cache is kept.
    return float("inf") if os.name == "nt" else max(path.lstat().st_ctime, path.stat().st_ctime)

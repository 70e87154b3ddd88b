"""Installing a server's package before its sandbox starts.

A launcher such as `npx` or `uvx` needs the network and a cache that it can write to, and a sandbox has neither. So the
pinned release is installed beforehand, in a way that runs none of its code.
"""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

from etdi.core.errors import UsageError
from etdi.features.pinning import packages
from etdi.features.pinning.commands import Words, digest
from etdi.features.pinning.context import CommandContext
from etdi.features.pinning.pin import Found, spelled_options

_SECONDS = 300


def installed(store: Path, context: CommandContext, found: Found) -> tuple[Path, Words]:
    """Install the package in `store` unless it is there. Returns its folder, and the command that starts it."""
    launch, pin, request = context.launch, found.pin, packages.request_of(context.launch)
    if request is None or not pin.version:
        raise UsageError("the sandbox needs a package from a registry, and its version could not be resolved")
    spec = packages.exactly(launch, request, packages.PackageRelease(pin.version, pin.integrity))
    folder = store / digest(json.dumps([launch.kind, spec, pin.integrity, spelled_options(context)]))[:20]
    if not folder.exists():
        store.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=store) as scratch:
            draft = Path(scratch, "package")
            if (_npm if launch.kind == "npm" else _pypi)(context, draft, spec) is None:
                raise UsageError("the server's package could not be installed for the sandbox without running its code")
            actual = packages.installed_integrity(draft, request.name)
            if pin.integrity.startswith("sha512-") and actual != pin.integrity:
                raise UsageError("the registry served other contents than were pinned. Ask the user to review it")
            with suppress(OSError):  # another gateway was quicker
                draft.rename(folder)

    named = launch.words[launch.rest - 1] if launch.at < launch.rest - 1 else request.name.rpartition("/")[2]
    program = folder / "bin" / named
    if launch.kind == "npm":
        program = folder / "node_modules" / ".bin" / npm_program(folder / "node_modules" / request.name, named)[0]
    return folder, (str(program), *launch.words[launch.rest :])


def npm_program(package: Path, named: str) -> tuple[str, str]:
    """Return the name and path of the program that npx would choose: the one so named, or the only one."""
    programs = packages.npm_programs(package)
    name = next(iter(programs)) if named not in programs and len({*programs.values()}) == 1 else named
    if name not in programs:
        raise UsageError("the server's package has no program of that name")
    return name, programs[name]


def _npm(context: CommandContext, folder: Path, spec: str) -> str | None:
    options = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--package-lock")
    given = packages.passed_on(context.launch, packages.NPM_OPTIONS)
    return context.ask(context.tool("npm"), "install", f"--prefix={folder}", *options, *given, spec, seconds=_SECONDS)


def _pypi(context: CommandContext, folder: Path, spec: str) -> str | None:
    uv, launch = context.tool("uv"), context.launch
    if uv is None:
        raise UsageError("the sandbox needs uv to install a Python package. Ask the user to install it")
    python = packages.passed_on(launch, ("--python",))
    context.ask(uv, "venv", packages.NO_PROJECT, "--relocatable", *python, str(folder))
    indexes = packages.passed_on(launch, packages.INDEX_OPTIONS)
    wanted = (spec, *launch.values("--with", "-w"))
    options = (f"--python={folder}", "--only-binary=:all:", "--compile-bytecode", packages.NO_PROJECT, *indexes)
    return context.ask(uv, "pip", "install", *options, "--", *wanted, seconds=_SECONDS)

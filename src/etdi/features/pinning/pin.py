"""Builds the pin of a command, and the command that runs exactly the pinned code."""

import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from etdi.core import masking
from etdi.features.pinning import files, packages, tree
from etdi.features.pinning.commands import LOADERS, Words, digest, without_password
from etdi.features.pinning.context import CommandContext
from etdi.features.pinning.files import ServerCode
from etdi.features.pinning.packages import PackageRequest
from etdi.features.pinning.rules import CODE, FORMAT, CodePin, settle


class Found(Struct, frozen=True):
    """What was found out about a command's code."""

    pin: CodePin
    words: Words  # the command to run, with an exact version in place of a tag or a range
    package: str = ""  # the package URL
    code: ServerCode | None = None  # if it is on this disk
    files: frozenset[Path] = frozenset()  # those that were hashed
    request: PackageRequest | None = None  # if a registry has the code; `releases.py` then completes the pin


def find(context: CommandContext, *, newest: bool, hashed: bool) -> Found:
    """Work out which code a command runs.

    No registry is asked. `newest` is set for a review. Files are read only if `hashed` is.
    """
    launch = context.launch
    pin = CodePin(
        format=FORMAT,
        options=masking.options(spelled_options(context)),
        through=[*map(_shell, launch.through)],
        variables={name: [masking.digest(context.env[name])] for name in sorted(LOADERS) if context.env.get(name)},
    )
    if launch.at or launch.kind == "unknown":
        pin = replace(pin, launcher=context.launcher, places=context.places)
    if launch.kind == "inline":
        return Found(replace(pin, entry=f"sha256:{digest(launch.entry)}"), launch.words)
    if launch.kind == "unknown":
        entry = f"sha256:{digest(launch.entry)}" if launch.at else ""
        return Found(replace(pin, entry=entry, unpinned="launcher"), launch.words)
    masked_entry = masking.entry_point(without_password(launch.entry))
    if launch.kind in ("script", "module", "program"):
        code = files.locate(context)
        missing = replace(pin, entry=masking.missing_entry(masked_entry, pin.options), unpinned="missing")
        # `uv run` installs the code at the first start. If it was accepted as missing, only a review pins it.
        if code is None or (not newest and settle(context.accepted, missing) is context.accepted):
            return Found(missing, launch.words, "", code)
        return _on_disk(context, pin, code, hashed)

    pin, request = replace(pin, request=masked_entry), packages.request_of(launch)
    accepted = context.accepted if context.accepted and context.accepted.asks_for(pin.request) else None
    if launch.kind == "npm" and not (accepted and accepted.version):
        name, version = (request.name, request.range) if request else ("", "")
        if code := files.nearby_package(context, name, version):
            return _on_disk(context, replace(pin, request=""), code, hashed)
    if request is None:
        if launch.kind == "pypi" and (code := files.script(context, context.cwd / launch.entry, None)):
            return _on_disk(context, pin, code, hashed)
        return Found(replace(pin, unpinned="launcher"), launch.words)
    return Found(replace(pin, entry=request.name), launch.words, request=request)


def _shell(word: str) -> str:
    """Drop a system folder from a shell's path, so that `/bin/sh` and `sh` give the same pin."""
    return word.removeprefix("/usr/bin/").removeprefix("/bin/")


def spelled_options(context: CommandContext) -> list[str]:
    """Return the launcher's options, unmasked. Folders are made absolute, so a host and a shell agree."""
    launch = context.launch
    places = {folder: context.cwd / folder for folder in launch.values("--directory")}
    places |= {folder: context.folder / folder for folder in launch.values("--project")}
    spelled = {
        before + folder: before + os.path.normpath(place)
        for folder, place in places.items()
        for before in ("", "--directory=", "--project=")
    }
    return [spelled.get(option, option) for option in launch.options]


def _on_disk(context: CommandContext, pin: CodePin, code: ServerCode, hashed: bool) -> Found:
    """Complete the pin of code that is on this disk, with the hashes of its files."""
    launch = context.launch
    own = code.files() if hashed else set()
    for option in launch.options:  # such as `--require ./hook.js`
        path = Path(os.path.normpath(context.folder / option.rpartition("=")[2]))
        own |= tree.reachable(path, ()) if option.endswith(CODE) and path.is_file() else set()
    by_name = launch.kind == "module" or (launch.kind == "program" and launch.at)  # as in `uv run NAME`
    entry = launch.entry if by_name else str(code.starter or code.entry)
    pin = replace(pin, entry=entry, root=str(code.root), files=tree.hashes(code.root, own))
    pin = replace(pin, unpinned="launcher" if code.launches else "")
    return Found(pin, launch.words, code.package, code, frozenset(own))

"""What `unprotect`, `doctor` and a review do and say about the data that servers keep beside their code."""

import filecmp
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from etdi.core.definitions.state import ServerState
from etdi.core.errors import ServerError
from etdi.core.messages import _
from etdi.core.notes import Finding, ReviewNote
from etdi.features.pinning import packages
from etdi.features.pinning.commands import program_name
from etdi.features.pinning.copies import folder, manifest, rules, upkeep
from etdi.features.pinning.copies.handback import hand_back
from etdi.features.pinning.launch import accepted_pins, context_of
from etdi.features.pinning.locking import installer_for
from etdi.features.pinning.locking.installer import Installer
from etdi.features.pinning.rules import CodePin
from etdi.store.home import Home
from etdi.transports.target import Target

_LISTED = 5


def return_to_launcher(home: Home, name: str, target: Target | None) -> Iterator[str]:
    """Hand a server's data back as its host stops using etdi, and yield what the user should know of that.

    `target` is None if only the host knows the server's whole command.
    """
    pins = accepted_pins(home.servers.get(name))
    installer = _installer(target, pins) if target else next(filter(None, map(_installer_of_pin, pins)), None)
    if installer is None:
        for data in {_folder_of(home, pin) / "data" for pin in pins if pin.version}:
            if manifest.scan(data):
                yield f"The data of {name} was not handed back, as etdi cannot tell its command. It is in {data}"
        return
    try:
        returned = hand_back(home, installer, run_scripts=any(pin.scripts for pin in pins))
    except ServerError as error:
        yield f"{name}: {error}"
        return
    if returned:
        yield f"Handed the data of {name} back to {returned.folder}"
        for file in returned.beside:
            other = file.name.removesuffix(rules.BESIDE)
            yield f"A different {other} was there, and stays in use. The one from etdi is {file}"
        if returned.is_running:
            data = folder.path_of(home, installer.context.launch.kind, installer.request.name)
            yield f"{name} still runs through etdi. Restart its host now: what it writes until then stays in {data}"


def _installer(target: Target, pins: list[CodePin]) -> Installer | None:
    """The installer for a command, if that runs a package from a registry."""
    if not target.command or any(pin.files for pin in pins[:1]):
        return None
    context = context_of(target.command, {**os.environ, **target.env}, target.cwd, pins)
    request = packages.request_of(context.launch) if context.launch.kind in ("npm", "pypi") else None
    return installer_for(context, request) if request else None


def _installer_of_pin(pin: CodePin) -> Installer | None:
    """The installer for a plain command, which its pin holds in full."""
    is_plain = pin.version and not pin.options and program_name(pin.launcher) in ("npx", "uvx")
    return _installer(Target((pin.launcher, pin.request)), [pin]) if is_plain else None


def _folder_of(home: Home, pin: CodePin) -> Path:
    is_python = program_name(pin.launcher) in ("uv", "uvx", "pipx")
    return folder.path_of(home, "pypi" if is_python else "npm", pin.entry)


def notes(home: Home, state: ServerState) -> Iterator[ReviewNote]:
    """Name the files that had to make way in the server's package."""
    pin = CodePin.of(state.source)
    if pin and pin.version and (kept := upkeep.kept_files(_folder_of(home, pin))):
        message = _("These files were in its package's folder, and it does not use them. They may hold data of yours.")
        yield ReviewNote("code", "warning", message, quoted="\n".join(map(str, kept[:_LISTED])))


def findings(home: Home) -> Iterator[Finding]:
    for package in sorted(folder.all_packages(home).glob("*/")):
        if kept := upkeep.kept_files(package):
            listed = ", ".join(map(str, kept[:_LISTED])) + (" and more" if kept[_LISTED:] else "")
            problem = f"a server does not use these files from its package's folder, which may hold your data: {listed}"
            yield problem, f"take what you need from them, then delete {shlex.quote(str(package / 'kept'))}"
    for state in home.servers.all():
        for pin in accepted_pins(state):
            if pin.version and not pin.lock and (installer := _installer_of_pin(pin)):
                for first, second in _split_data(installer):
                    problem = f"{state.name} has two different data files, and sees only one: {first} and {second}"
                    yield problem, f"etdi update {shlex.quote(state.name)} uses the newer from then on, and keeps both"


def _split_data(installer: Installer) -> Iterator[tuple[Path, Path]]:
    """Yield the data files that differ between the launcher's folders.

    A pin without a lock has the launcher run `name@version`, which it keeps apart from `name`.
    """
    cache, first = installer.cache(), dict[str, Path]()
    for installed in installer.launcher_folders(cache) if cache else ():
        for path in folder.launcher_place(installed, is_thorough=False).files:
            other = first.setdefault(rules.portable(path), installed.root / path)
            if not filecmp.cmp(other, installed.root / path, shallow=False):
                yield other, installed.root / path

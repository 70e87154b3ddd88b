"""What `etdi doctor` finds in the home and in hosts' files."""

import os
import shlex
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from etdi.core import masking
from etdi.features.hosts import plans, protected_files
from etdi.features.hosts.targets import targets
from etdi.store.home import Home

Finding = tuple[str, str]  # a problem, and its fix


def home_findings(home: Home) -> Iterator[Finding]:
    if sys.platform != "win32" and home.path.exists():
        yield from _open_to_others(home.path)
    if protected_files.everything(home) and home.config().defaults.confirm == "none":
        yield (
            "an agent's shell can accept definitions and approve calls",
            f'remove confirm = "none" from {home.path / "etdi.toml"}',
        )
    home.config()


def _open_to_others(folder: Path) -> Iterator[Finding]:
    quoted = shlex.quote(str(folder))
    if folder.stat().st_uid != os.getuid():
        yield f"the home {folder} belongs to another user", f'sudo chown -R "$USER" {quoted}'
    if mode := folder.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        verb = "write to" if mode & (stat.S_IWGRP | stat.S_IWOTH) else "look into"
        yield f"others can {verb} the home {folder}", f"chmod -R go= {quoted}"
    for parent in folder.resolve().parents:
        if parent.stat().st_mode & (stat.S_IWOTH | stat.S_ISVTX) == stat.S_IWOTH:
            yield f"others can replace the home, as they can write to {parent}", f"chmod o-w {shlex.quote(str(parent))}"


def host_findings(home: Home) -> Iterator[Finding]:
    for place in protected_files.places(home):
        plan = plans.protecting(home, place, plans.Names(home, []))
        where, again = f"in {place.path}", f"etdi protect {shlex.quote(str(place.path))}"
        if plan.problem:
            yield f"{place.path} cannot be protected: {plan.problem}", f"correct the file, then: {again}"
        for step in plan.steps:
            if step.action == "wrap":
                yield f"{step.label} {where} is not wrapped", again
            elif step.action == "repair":
                yield f"{step.label} {where} {step.reason}", again
            elif step.action == "unwrap":
                yield f"{step.label} {where} is wrapped, which can hide it from a ban: {step.reason}", again
            elif step.action == "skip":
                fix = step.fix or "change the entry, or remove the server"
                yield f"{step.label} {where} is not guarded: {step.reason}", fix
            elif step.fix:
                yield f"{step.label} {where} {step.reason}", step.fix
    for name, launch in targets(home).items():
        if launch and launch.command and os.path.isabs(launch.command[0]) and not shutil.which(launch.command[0]):  # noqa: PTH117
            program = masking.program(launch.command[0])
            yield f"{name} has a stale path: {program} cannot be run", "correct it in the host's file"

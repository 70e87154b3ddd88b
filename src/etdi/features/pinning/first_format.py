"""Lists the ways in which a pin of format 1 may have read a command.

Release 0.1.0 knew fewer launchers and options. It took some options' values for the server's name, and did not see
through some commands at all. Its pins stay in force, so a command is compared with such a pin as that pin has read it.
"""

import sys
from collections.abc import Iterator

from msgspec.structs import replace

from etdi.features.pinning.commands import Command
from etdi.features.pinning.context import CommandContext
from etdi.features.pinning.rules import CodePin


def readings(context: CommandContext, accepted: CodePin) -> Iterator[CommandContext]:
    """Yield the command as it is read today, and then in each other way that could have given the accepted pin."""
    for launch in _commands(context.launch, accepted):
        yield replace(context, launch=launch)
        if sys.getfilesystemencoding() != "utf-8":
            yield replace(context, launch=launch, keeps_locale=True)


def _commands(launch: Command, accepted: CodePin) -> Iterator[Command]:
    yield launch
    if accepted.unpinned == "launcher" and not accepted.entry and not accepted.request:
        yield Command(launch.words, "unknown", through=launch.through)
        for depth, shell in enumerate(launch.through):
            yield Command((shell,), "unknown", through=launch.through[:depth])
    if not accepted.launcher:  # `pnx` passed for the server itself, and a line after `cmd /c` for a program's name
        yield Command(launch.words[:1], through=launch.through)
        yield Command((" ".join(launch.words),), through=launch.through)
    if not launch.at or not accepted.launcher:
        return
    # The options ended at another word.
    is_named = launch.at < launch.rest - 1
    kinds = [launch.kind] if launch.kind in ("npm", "pypi", "image") else ["script", "program", "unknown"]
    for last in range(1, min(len(launch.words), launch.rest + 2)):
        if last != launch.rest - 1:
            for kind in kinds:
                yield replace(launch, kind=kind, at=last, rest=last + 1, joined=0)
            if (is_named or launch.launcher == "npm") and last > launch.at:
                yield replace(launch, rest=last + 1)

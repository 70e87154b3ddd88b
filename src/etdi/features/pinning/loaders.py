"""Decides which of a command's variables can load code into its server.

A variable counts if the server's runtime reads it, and if its value can load something. A runtime that is unknown may
read any, and a value that is not understood may load anything.
"""

import os
import re
from itertools import islice
from pathlib import Path

from etdi.features.pinning.commands import LOADERS, program_name
from etdi.features.pinning.context import CommandContext
from etdi.features.pinning.files import ServerCode
from etdi.features.pinning.rules import PYTHON

# For each runtime, the programs that are it or that start it, and the variables that it alone reads.
_RUNTIMES = {
    "node nodejs tsx ts-node npx npm pnpm pn pnpx pnx yarn deno": r"NODE_.*|(?i:npm_config_.*)",
    "bun bunx": r"NODE_.*|BUN_.*",
    "python uv uvx pipx mcp fastmcp": r"PYTHON.*",
    "ruby": r"RUBY.*",
    "perl": r"PERL5.*",
    "java": r".*JAVA.*|CLASSPATH",
    "php": r"PHP.*",
}
_EVERY_PROGRAM = r"LD_.*|DYLD_.*|GCONV_PATH"

# The words that load nothing, in the variables that hold a runtime's options.
_NODE = (
    r"--(max|min|initial)[-_][\w-]+(=\d+)?|--stack[-_](size|trace[-_]limit)=\d+|--(no|trace|tls-min|tls-max)-[\w.-]+"
    r"|--(use-(openssl|bundled|system)-ca|use-env-proxy|openssl-legacy-provider|enable-source-maps|expose[-_]gc)"
    r"|--(pending|throw)-deprecation|--experimental-(vm-modules|fetch|websocket|sqlite)"
    r"|--(dns-result-order|unhandled-rejections|disable-warning|network-family-autoselection[\w-]*)(=[\w-]+)?|\w[\w-]*"
)
_JAVA = (
    r"-X(mx|ms|mn|ss)\d+[kmgKMG]?|-XX:[+-]Use\w+|-XX:(Max|Min|Initial|Active|Reserved)\w+=[\d.]+[kmgKMG]?"
    r"|-D((\w+|sun\.jnu)\.encoding|user\.(language|country|timezone)|java\.awt\.headless|java\.net\.prefer\w+"
    r"|https?\.(proxy|nonProxy)\w+)=[^\"']*"
)
_HARMLESS_WORD = {
    **dict.fromkeys(("NODE_OPTIONS", "npm_config_node_options", "NPM_CONFIG_NODE_OPTIONS"), _NODE),
    **dict.fromkeys(("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"), _JAVA),
    "BUN_OPTIONS": r"--smol|--silent|--use-(system|openssl|bundled)-ca",
    "RUBYOPT": r"-w|-W[0-2]?|-W:[\w-]+|-E[\w:-]+|--y?jit|--(en|dis)able[-=](frozen-string-literal|y?jit)",
    "PERL5OPT": r"-[wWtT]|-C\w*|-M(strict|warnings|utf8)",
}
_FOLDER_LISTS = ("PYTHONPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB")
_SEARCHED_ENTRIES = 2000  # a folder with more is taken to hold a module


def loading(context: CommandContext, code: ServerCode | None, *, starts_more: bool) -> list[str]:
    """Return the names of the variables that can load code. `starts_more` says that an unknown program runs too."""
    launch = context.launch
    given = [name for name in sorted(LOADERS) if context.env.get(name)]
    if launch.kind == "image":  # its folders are not the host's, and it gets only the variables that `-e` names
        return [name for name in given if name in launch.values("-e", "--env") and not _is_harmless(context, name)]
    if given and not starts_more and (read := _read_by_runtime(context, code)):
        given = [name for name in given if re.fullmatch(read, name)]
    return [name for name in given if not _is_harmless(context, name) and not _finds_nothing(context, name)]


def _read_by_runtime(context: CommandContext, code: ServerCode | None) -> str | None:
    """Return a pattern for the variables that the server's runtime reads, or None if the runtime is unknown."""
    launch = context.launch
    programs = {program_name(word) for word in launch.words[: launch.at]}
    if code and (code.interpreter or code.starter):
        programs.add(program_name(code.interpreter.name) if code.interpreter else "python")
    read = [pattern for names, pattern in _RUNTIMES.items() if not programs.isdisjoint(names.split())]
    if not read or launch.kind == "unknown":
        return None
    # A version manager's shim is a script for bash.
    launcher = context.which(launch.words[0])
    has_bash = "bash" in map(program_name, launch.through) or bool(launcher and _is_for_bash(launcher))
    return "|".join([*read, _EVERY_PROGRAM, *(["BASH_ENV"] if has_bash else [])])


def _is_for_bash(program: Path) -> bool:
    try:
        with program.open("rb") as file:
            return bool(re.match(rb"#!.*bash", file.readline(200)))
    except OSError:
        return True


def _is_harmless(context: CommandContext, name: str) -> bool:
    """Whether a variable holds only options that load nothing, such as a limit on memory."""
    return name in _HARMLESS_WORD and all(
        re.fullmatch(_HARMLESS_WORD[name], word) for word in context.env[name].split()
    )


def _finds_nothing(context: CommandContext, name: str) -> bool:
    """Whether a variable lists only folders that are missing, or from which Python could import nothing."""
    if name not in _FOLDER_LISTS:
        return False
    folders = [context.folder / part for part in context.env[name].split(os.pathsep)]
    return not any(map(_may_hold_a_module if name == "PYTHONPATH" else os.path.exists, folders))


def _may_hold_a_module(start: Path) -> bool:
    if os.path.isfile(start):  # noqa: PTH113 - an archive; false for an overlong name, too
        return True
    waiting, left = [str(start)], _SEARCHED_ENTRIES
    while waiting:
        try:
            with os.scandir(waiting.pop()) as listing:
                entries = list(islice(listing, left))
            left -= len(entries)
            # A distribution's metadata names plugins, which libraries then import.
            if left == 0 or any(entry.name.endswith((*PYTHON, ".dist-info", ".egg-info")) for entry in entries):
                return True
            waiting += [entry.path for entry in entries if "." not in entry.name and entry.is_dir()]
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return True
    return False

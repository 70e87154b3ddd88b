"""Parses a command line to find the word that names its code.

It knows each launcher's syntax and nothing of the disk, and does no I/O.
"""

import hashlib
import re
import shlex
import sys
from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Words = tuple[str, ...]
Kind = Literal["script", "module", "program", "inline", "npm", "pypi", "image", "unknown"]


class Command(Struct, frozen=True):
    """A parsed command.

    `words[0]` is the launcher, `words[at]` the entry, and `words[rest:]` the server's arguments.
    """

    words: Words
    kind: Kind = "program"
    at: int = 0
    rest: int = 1
    wrappers: Words = ()  # what stands before `words`, and starts them: `etdi publish ... --`
    through: Words = ()  # the shells, and `env`, that the command was wrapped in
    env: dict[str, str] = {}
    folders: Words = ()  # a shell changes to each in turn before it starts `words`

    @property
    def launcher(self) -> str:
        return program_name(self.words[0])

    @property
    def entry(self) -> str:
        """The script, module, package or image that the command runs, also if it stands in `--from=NAME`."""
        word = self.words[self.at]
        return word.partition("=")[2] if word.startswith("--") else word

    @property
    def names_its_code(self) -> bool:
        """Whether `entry` is surely a name: neither code itself, nor the value of an option that is unknown here."""
        before = self.words[self.at - 1] if self.at else ""
        may_take_value = before.startswith("--") and "=" not in before and before not in _HARMLESS | _BEFORE_ENTRY
        return self.kind == "image" or (self.kind not in ("inline", "unknown") and not may_take_value)

    @property
    def options(self) -> list[str]:
        """The launcher's words that count for the pin. They may hold secrets, so mask them before storing them."""
        words = [word for place, word in enumerate(self.words[: self.rest]) if place not in (0, self.at)]
        if self.kind == "image":
            words = [word if word.startswith(_LOADS) else _SETTING.sub(r"\1", word) for word in words]
        return [without_password(word) for word in words if word not in _HARMLESS]

    def values(self, *names: str) -> list[str]:
        """Return every value that the launcher is given for the option with these names."""
        parts = [word.partition("=") for word in self.words[: self.rest - 1]]
        return [
            value if equals else self.words[at + 1] for at, (name, equals, value) in enumerate(parts) if name in names
        ]

    def option(self, name: str) -> str | None:
        """Return the last value of one of the launcher's options, which is the one that counts."""
        return next(reversed(self.values(name)), None)

    @property
    def runner_options(self) -> list[tuple[str, str | None]]:
        """The options of a package runner such as `npx`, in order. A flag has None for its value."""
        valued, found = _NPX if self.kind == "npm" else _UV, []
        words = iter(self.words[1 : self.rest - 1])
        for word in words:
            name, equals, value = word.partition("=")
            if word.startswith("-") and word != "--":
                takes_next = not equals and (word in valued or word.startswith(("--//", "--@")))
                found.append((name, value if equals else next(words, "") if takes_next else None))
        return found

    def running(self, entry: str, *options: str) -> Words:
        """Return the command with another entry, and with `options` added after the launcher."""
        before = self.words[self.at].removesuffix(self.entry)
        return (self.words[0], *options, *self.words[1 : self.at], before + entry, *self.words[self.at + 1 :])


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Variables that make a runtime load more code.
LOADERS = _set("""
    NODE_OPTIONS NODE_PATH npm_config_node_options NPM_CONFIG_NODE_OPTIONS BUN_OPTIONS
    PYTHONPATH PYTHONHOME PYTHONUSERBASE PYTHONPLATLIBDIR PYTHONPYCACHEPREFIX
    LD_PRELOAD LD_AUDIT LD_LIBRARY_PATH GCONV_PATH DYLD_INSERT_LIBRARIES DYLD_LIBRARY_PATH DYLD_FRAMEWORK_PATH
    BASH_ENV RUBYOPT RUBYLIB PERL5OPT PERL5LIB JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS _JAVA_OPTIONS CLASSPATH
    DOTNET_STARTUP_HOOKS
""")
_LOADS = tuple(f"{before}{name}=" for name in LOADERS for before in ("", "--env="))
_SETTING = re.compile(r"^((?:--env=|-e)?[A-Za-z_]\w*)=(?!bind,|volume,).*", re.DOTALL)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_HARMLESS = _set("-y --yes -q --quiet --silent")  # options that do not change which code runs
_BEFORE_ENTRY = _set("-- --from --spec --package --module")
SHELLS = _set("sh bash dash zsh")
# Programs that run what their arguments name, in a way that is not worked out here.
_OTHER_LAUNCHERS = _set("""
    bundle busybox cargo chrt cmd conda direnv doas docker-compose dotenv dotnet dnx env fish flatpak gdb go gradle
    hatch ionice jbang julia kubectl lua make mamba micromamba mise mvn nice nix nix-shell nohup op pdm pipenv pixi
    poetry powershell pwsh rscript rye setsid snap socat ssh stdbuf strace sudo swift taskset time timeout unshare
    uvicorn volta wsl xargs bwrap
""")

# With `python -m`, these are not the server, but run what their arguments name.
_LAUNCHER_MODULES = {*sys.stdlib_module_names, "etdi", "uvicorn", "uv", "pipx"}

# The options that take the next word as their value.
_PYTHON = _set("-W -X --check-hash-based-pycs")
_NODE = _set("""
    -r --require --import --loader --experimental-loader -C --conditions --env-file --env-file-if-exists --title
    --input-type --disable-warning --tsconfig --project -P --preload --config -c --import-map --lock --cert
""")
_NPX = _set("-p --package --registry --cache --userconfig --prefix --loglevel --node-options -w --workspace")
_UV = _set("""
    --from --spec --with -w --with-editable --with-requirements --python -p --directory --project --package --extra
    --group --only-group --no-group --env-file --index --default-index --index-url -i --extra-index-url --find-links
    -f --index-strategy --keyring-provider --resolution --prerelease --exclude-newer --constraints -c --overrides
    --build-constraints -b --cache-dir --config-file --color --link-mode --refresh-package --reinstall-package
    --upgrade-package -P --python-preference --allow-insecure-host --config-setting -C --pip-args
""")
# Container engines have so many that the ones without a value are listed instead.
_ENGINE_FLAGS = re.compile(
    r"-[itdPq]+|--(rm|init|interactive|tty|detach|privileged|read-only|quiet|publish-all|no-healthcheck"
    r"|oom-kill-disable|sig-proxy|replace|disable-content-trust|use-api-socket)"
)


def program_name(word: str) -> str:
    """Return a program's name without its folder or Windows extension. Every Python is "python"."""
    name = re.sub(r"\.(exe|cmd|bat)$", "", re.split(r"[\\/]", word)[-1].lower())
    return "python" if re.fullmatch(r"(python|pypy)[\d.]*[tw]?|py", name) else name


def without_password(text: str) -> str:
    """Remove the user and the password from each URL in `text`."""
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def parse(command: Words, is_ours: Callable[[str], bool]) -> Command:
    """Parse a command, looking through shells, `env` and etdi's own wrappers.

    `is_ours` tells whether a program belongs to this installation of etdi.
    """
    launch = Command(command)
    while inner := _unwrap(launch, is_ours):
        launch = inner
    kind, at, rest = _find(launch.words, 0)
    if rest > len(launch.words):
        kind, at, rest = "unknown", 0, 1
    elif kind == "module" and launch.words[at].partition(".")[0] in _LAUNCHER_MODULES:
        kind = "unknown"
    return replace(launch, kind=kind, at=at, rest=rest)


def _unwrap(launch: Command, is_ours: Callable[[str], bool]) -> Command | None:
    """Return the command inside one wrapper, or None if there is no wrapper or it does more than start a command."""
    words, name = launch.words, launch.launcher
    is_etdi = name == "etdi" or (name == "python" and ("-m", "etdi") in (words[1:3], words[2:4]))
    if is_etdi and "--" in words[:-1] and is_ours(words[0]):
        cut = words.index("--") + 1
        return replace(launch, words=words[cut:], wrappers=launch.wrappers + words[:cut])
    launch = replace(launch, through=(*launch.through, words[0]))
    if name == "cmd" and len(words) > 2 and words[1].lower() == "/c" and not re.search(r"[&|<>^%]", "".join(words)):
        return replace(launch, words=words[2:], wrappers=launch.wrappers + words[:2])
    if name == "env":
        return _assigning(launch, words[1:])
    if name in SHELLS and len(words) == 3 and words[1] == "-c":
        *moves, last = words[2].split("&&")
        try:
            steps = [shlex.split(move) for move in moves]
            plain = not re.search(r"[$`;&|<>(){}*?~#\[\n]", "".join([*moves, last]))
            if plain and all(len(step) == 2 and step[0] == "cd" for step in steps):
                folders = launch.folders + tuple(step[1] for step in steps)
                return _assigning(replace(launch, folders=folders), tuple(shlex.split(last)))
        except ValueError:
            pass
    return None


def _assigning(launch: Command, words: Words) -> Command | None:
    """Move leading `NAME=VALUE` words into the command's environment, and skip a shell's `exec`."""
    env = dict(launch.env)
    while words and (_ASSIGNMENT.match(words[0]) or words[0] == "exec"):
        name, equals, value = words[0].partition("=")
        env |= {name: value} if equals else {}
        words = words[1:]
    return replace(launch, words=words, env=env) if words and not words[0].startswith("-") else None


def _skip(words: Words, place: int, takes_value: Callable[[str], bool]) -> int:
    """Return the index of the first word, from `place` on, that is neither an option nor an option's value."""
    while place < len(words) and words[place].startswith("-"):
        if words[place] == "--":
            return place + 1
        place += 2 if takes_value(words[place]) else 1
    return place


def _find(words: Words, start: int) -> tuple[Kind, int, int]:
    """Return the kind of code that `words[start:]` run, the index of its entry, and that of the server's arguments."""
    if start >= len(words):
        return "unknown", 0, 1
    name, after = program_name(words[start]), start + 1
    if name == "python":
        return _interpreted(words, after, _PYTHON, inline=r"-[bBdEiIOPqsSuvx]*c", module=r"-[bBdEiIOPqsSuvx]*m")
    if name in ("node", "nodejs", "tsx", "ts-node"):
        return _interpreted(words, after, _NODE, inline=r"-e|-p|--eval|--print")
    if name in ("ruby", "perl", "php"):
        return _interpreted(words, after, _set("-I -d"), inline=r"-e")
    if name in SHELLS:
        at = _skip(words, after, _set("-o").__contains__)
        runs_text = any(re.fullmatch(r"-[a-z]*c[a-z]*", word) for word in words[after:at])
        return "unknown" if runs_text else "script", at, at + 1
    if name == "java" and "-jar" in words[after:]:
        at = words.index("-jar", after) + 1
        return "script", at, at + 1
    if name in ("npx", "bunx", "pnpx"):
        return _package("npm", words, after, _NPX, ("-p", "--package"))
    if name == "uvx":
        return _package("pypi", words, after, _UV, ("--from",))

    verb = _skip(words, after, (_UV if name == "uv" else _set("--context -H --host --config")).__contains__)
    match name, *words[verb : verb + 2]:
        case ("npm", "exec" | "x", _) | ("pnpm" | "yarn", "dlx", _) | ("bun", "x", _):
            return _package("npm", words, verb + 1, _NPX, ("-p", "--package"))
        case "uv", "tool", "run":
            return _package("pypi", words, verb + 2, _UV, ("--from",))
        case "pipx", "run", _:
            return _package("pypi", words, verb + 1, _UV, ("--spec",))
        case "uv", "run", _:
            at = _skip(words, verb + 1, _UV.__contains__)
            if {"-m", "--module"} & set(words[verb:at]):
                return "module", at, at + 1
            return ("script", at, at + 1) if "".join(words[at : at + 1]).endswith(".py") else _find(words, at)
        case ("mcp" | "fastmcp", "run", _) | ("deno" | "bun", "run", _):
            return _interpreted(words, verb + 1, _NODE | _UV | _set("-t --transport"), inline=r"--eval")
        case "deno" | "bun", *_:
            return _interpreted(words, after, _NODE, inline=r"-e|--eval")
        case "docker" | "podman" | "nerdctl", "run", _:
            at = _skip(words, verb + 1, _engine_takes_value)
            return "image", at, at + 1
        case "docker" | "podman" | "nerdctl" | "npm" | "pnpm" | "yarn" | "uv" | "pipx" | "java" | "etdi", *_:
            return "unknown", start, after
    return "unknown" if name in _OTHER_LAUNCHERS else "program", start, after


def _engine_takes_value(word: str) -> bool:
    joined = "=" in word or (len(word) > 2 and not word.startswith("--"))
    return not joined and not _ENGINE_FLAGS.fullmatch(word)


def _interpreted(
    words: Words, place: int, valued: frozenset[str], inline: str, module: str = ""
) -> tuple[Kind, int, int]:
    """Do the work of `_find` for an interpreter.

    `valued` holds its options that take a value. `inline` and `module` match the options after which the entry is
    source code or a module's name.
    """
    at = _skip(words, place, valued.__contains__)
    last = words[at - 1] if place < at <= len(words) else "-"
    kind: Kind = "inline" if re.fullmatch(inline, last) else "module" if re.fullmatch(module, last) else "script"
    return kind, at, at + 1


def _package(kind: Kind, words: Words, place: int, valued: frozenset[str], naming: Words) -> tuple[Kind, int, int]:
    """Do the work of `_find` for a package runner.

    `valued` holds its options that take a value, and `naming` those that name the package.
    """
    # npm's settings for one registry or scope, such as `--//host/:_authToken`, all take a value.
    first = _skip(words, place, lambda word: word in valued or (word.startswith(("--//", "--@")) and "=" not in word))
    named = [at + (words[at] in naming) for at in range(place, len(words[:first])) if words[at].split("=")[0] in naming]
    if len(named) > 1 or (kind == "npm" and {"-c", "--call"} & set(words[place:first])):
        return "unknown", first, first + 1
    command = "".join(words[first : first + 1]).partition("@")[0]
    if command in ("tsx", "ts-node") or (command in ("mcp", "fastmcp") and words[first + 1 : first + 2] == ("run",)):
        return _find((*words[:first], command, *words[first + 1 :]), first)  # the package is only a runtime
    return kind, named[0] if named else first, first + 1

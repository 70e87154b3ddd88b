"""Finds the registries and the cooldown that `pnpm dlx`, `yarn dlx` and `bunx` would use, and says them in npm's terms.

pnpm and Yarn are asked, but in an empty folder: in the open project they would load its hooks and plugins. That folder
gets a copy of those of the project's settings that choose a release. Bun cannot be asked, so its files are read.
"""

import json
import re
import tomllib
from collections.abc import Callable, Iterable
from datetime import timedelta
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from etdi.core.errors import ServerError
from etdi.core.jsontext import Object
from etdi.features.pinning.context import CommandContext
from etdi.features.pinning.locking import npmrc, tools

_PNPM_CHOOSING = re.compile(r"(?i).*(registr|proxy|strict-?ssl|release-?age|trust-?policy|resolution-?mode).*")
# Settings are named here without hyphens and in lower case, as pnpm's versions spell them differently.
_PNPM_UNHONOURED = re.compile(
    r"minimumreleaseageexclude|trustpolicy|resolutionmode|referencetime|offline|namedregistries|.*:tokenhelper"
)
_YARN_CHOOSING = re.compile(
    r"npm(?!Audit|Publish).*|https?Proxy|https\w+Path|networkSettings|enableStrictSsl|enableOfflineMode"
    r"|packageExtensions|defaultProtocol|injectEnvironmentFiles"
)
_YARN_HONOURED = ("npmRegistryServer", "npmMinimalAgeGate")
_BUN_UNHONOURED = ("minimumReleaseAgeExcludes", "security", "ca", "cafile")
_BUN_REGISTRY_VARIABLES = ("BUN_CONFIG_REGISTRY", "NPM_CONFIG_REGISTRY", "npm_config_registry")


class KinSettings(Struct, frozen=True):
    """What decides the release that a launcher runs."""

    lines: list[str] = []  # for an .npmrc. A later line replaces an earlier one
    cooldown: timedelta = timedelta()
    is_strict: bool = True  # if not, a younger release is taken where no other fits
    unhonoured: str | None = None  # a setting that cannot be said in npm's terms


def read(context: CommandContext) -> KinSettings:
    """Return the settings of a command's launcher. Those that cannot be read count as unhonoured."""
    readers: dict[str, Callable[[CommandContext], KinSettings]] = {"yarn": _yarn, "bun": _bun, "bunx": _bun}
    try:
        return readers.get(context.launch.launcher, _pnpm)(context)
    except (ServerError, OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, yaml.YAMLError):
        return KinSettings(unhonoured=f"the configuration of {context.launch.launcher}")


def _pnpm(context: CommandContext) -> KinSettings:
    workspaces = _found_above(context.cwd, "pnpm-workspace.yaml")[:1]
    npmrcs = [folder / ".npmrc" for folder in (*(file.parent for file in workspaces), npmrc.project_of(context.cwd))]
    from_npmrc = [line for file in npmrcs for line in npmrc.lines(file, _PNPM_CHOOSING)]
    from_workspace = _yaml_settings(workspaces, _PNPM_CHOOSING)
    with tools.temporary_folder() as scratch:
        (scratch / ".npmrc").write_text("\n".join(from_npmrc), encoding="utf-8")
        (scratch / "pnpm-workspace.yaml").write_text(json.dumps(from_workspace), encoding="utf-8")
        config: Object = json.loads(_ask(context, scratch, "pnpm", "config", "list", "--json"))
        is_modern = int(_ask(context, scratch, "pnpm", "--version").partition(".")[0]) >= 11

    lines = _pnpm_connections(context, npmrcs, is_modern)
    logins = {*map(npmrc.key_of, lines), *(name.removeprefix("npm_config_") for name in context.env)}
    unhonoured = [key for key in config if key.startswith("//") and key not in logins]
    if not is_modern:  # its `dlx` passes over some of a project's settings, which its `config` lists all the same
        unhonoured += [*from_workspace, *(key for key in map(npmrc.key_of, from_npmrc) if key == "minimum-release-age")]
    lines += [f"{key}={value}" for key, value in config.items() if npmrc.REGISTRY.fullmatch(key)]

    config = {key.replace("-", "").lower(): value for key, value in config.items()}
    lines += [f"{name}={config[key]}" for name in ("proxy", "https-proxy") if (key := name.replace("-", "")) in config]
    unhonoured += [key for key in config if _PNPM_UNHONOURED.fullmatch(key) and _is_set(config[key])]
    minutes = config.get("minimumreleaseage", 24 * 60 if is_modern else 0)
    is_strict = config.get("minimumreleaseagestrict", "minimumreleaseage" in config)
    return KinSettings(lines, timedelta(minutes=float(minutes)), bool(is_strict), next(iter(unhonoured), None))


def _pnpm_connections(context: CommandContext, projects: list[Path], is_modern: bool) -> list[str]:
    """Read pnpm's logins from its files, as it does not print them."""
    own = _variable(context, "pnpm_config_npmrc_auth_file", "pnpm_config_userconfig", "npm_config_userconfig")
    config_home = Path(context.env.get("XDG_CONFIG_HOME") or _home(context) / ".config")
    users = [context.cwd / own if own else _home(context) / ".npmrc", config_home / "pnpm" / "auth.ini"]
    # npm would put a variable's value into a project's line, and so send it wherever the project says.
    trusted = [line for line in _connections(context, projects) if not is_modern or "${" not in line]
    return _connections(context, users) + trusted


def _yarn(context: CommandContext) -> KinSettings:
    with tools.temporary_folder() as scratch:
        projects = _yaml_settings(reversed(_found_above(context.cwd, ".yarnrc.yml")), _YARN_CHOOSING)
        (scratch / ".yarnrc.yml").write_text(json.dumps(projects), encoding="utf-8")
        answer = _ask(context, scratch, "yarn", "config", "--json")
    rows = {row["key"]: row for row in map(json.loads, answer.splitlines())}
    changed = (key for key, row in rows.items() if row["source"] != "<default>" and _YARN_CHOOSING.fullmatch(key))
    return KinSettings(
        [f"registry={rows['npmRegistryServer']['effective']}"],
        timedelta(minutes=rows.get("npmMinimalAgeGate", {}).get("effective", 0)),
        unhonoured=next((key for key in changed if key not in _YARN_HONOURED), None),
    )


def _bun(context: CommandContext) -> KinSettings:
    """Read the user's own files. bunx installs outside the open project, and so reads none of its files."""
    folder = Path(context.env.get("XDG_CONFIG_HOME") or _home(context))
    bunfig = folder / ".bunfig.toml"
    install = tomllib.loads(bunfig.read_text(encoding="utf-8-sig")).get("install", {}) if bunfig.exists() else {}
    usual = folder / ".npmrc" if (folder / ".npmrc").exists() else _home(context) / ".npmrc"
    file = context.cwd / (_variable(context, "npm_config_userconfig") or usual)
    lines = npmrc.lines(file, npmrc.REGISTRY) + _connections(context, [file])

    unhonoured = [key for key in _BUN_UNHONOURED if install.get(key)]
    unhonoured += [name for name in ("BUN_CONFIG_TOKEN", "NPM_CONFIG_TOKEN") if context.env.get(name)]
    registries = {f"@{scope.lstrip('@')}:registry": value for scope, value in install.get("scopes", {}).items()}
    for key, value in (registries | ({"registry": install["registry"]} if "registry" in install else {})).items():
        table = value if isinstance(value, dict) else {"url": value}
        url, token = (re.sub(r"^\$(\w+)$", r"${\1}", table.get(field, "")) for field in ("url", "token"))
        # Bun's versions disagree on which file wins.
        if not url.startswith("http") or "username" in table or key in map(npmrc.key_of, lines):
            unhonoured.append(key)
        lines.append(f"{key}={url}")
        lines += [f"{url.partition(':')[2].rstrip('/')}/:_authToken={token}"] if token else []
    lines += [f"registry={context.env[name]}" for name in reversed(_BUN_REGISTRY_VARIABLES) if context.env.get(name)]
    seconds = context.launch.option("--minimum-release-age") or install.get("minimumReleaseAge", 0)
    return KinSettings(lines, timedelta(seconds=float(seconds)), unhonoured=next(iter(unhonoured), None))


def _ask(context: CommandContext, scratch: Path, name: str, *arguments: str) -> str:
    (scratch / "package.json").write_text("{}", encoding="utf-8")
    program = tools.required(context, name)
    return tools.run(context, program, arguments, doing="reading its launcher's settings", cwd=scratch)[0]


def _yaml_settings(files: Iterable[Path], wanted: re.Pattern[str]) -> Object:
    """Return the settings of these YAML files whose names match `wanted`. Those of a later file win."""
    merged = {key: value for file in files for key, value in (yaml.safe_load(file.read_bytes()) or {}).items()}
    return {key: merged[key] for key in merged if wanted.fullmatch(key)}


def _connections(context: CommandContext, files: Iterable[Path]) -> list[str]:
    return [npmrc.anchored(line, context.cwd) for file in files for line in npmrc.lines(file, npmrc.CONNECTION)]


def _found_above(folder: Path, name: str) -> list[Path]:
    """The files of this name in `folder` and above it, the nearest first."""
    return [at / name for at in (folder, *folder.parents) if (at / name).is_file()]


def _variable(context: CommandContext, *names: str) -> str | None:
    """The value of the first of these variables that is set, in lower or upper case."""
    return next(filter(None, (context.env.get(name) or context.env.get(name.upper()) for name in names)), None)


def _home(context: CommandContext) -> Path:
    return Path(context.env.get("HOME") or context.env.get("USERPROFILE") or Path.home())


def _is_set(value: Any) -> bool:
    """Whether a setting of pnpm's has another value than one that means its usual behaviour."""
    return bool(value) and value not in ("off", "highest")

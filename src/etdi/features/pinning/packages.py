"""Resolves the packages and images that a launcher downloads.

The launcher's own tools are run for this, so the user's registries and logins apply.
"""

import hashlib
import json
import os
import re
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from etdi.features.pinning.commands import Command, Words, digest
from etdi.features.pinning.context import CommandContext

_NPM = re.compile(r"((?:@\w[\w.-]*/)?\w[\w.-]*)(?:@([\w.^~<>=*| +-]+))?")
_PYPI = re.compile(r"([A-Za-z0-9][\w.-]*)(\[[\w,. -]+\])?(?:@([\w.!+]+)|\s*([=<>~!][\w.=<>~!,*+ ]+))?")
_IMAGE = re.compile(r"(\w[\w./:-]*?)(?::\w[\w.-]*)?(?:@(sha256:[0-9a-f]{64}))?")
_VERSION = re.compile(r"\d[\w.!+-]*")
NO_PROJECT = "--project=/"  # uvx ignores the project that it starts in, and `uv pip` would not
NPM_OPTIONS = ("--registry", "--cache", "--userconfig")
INDEX_OPTIONS = ("--index", "--default-index", "--index-url", "--extra-index-url", "--find-links")


class PackageRequest(Struct, frozen=True):
    """What a command asks a registry for, such as `name@^1.2`."""

    name: str
    range: str = ""  # as the registry's tool takes it
    exact: str = ""  # the version or digest, if the request allows only one
    extras: str = ""


class PackageRelease(Struct, frozen=True):
    """One release of a package, with the hash of its contents. An image has a digest and no version."""

    version: str
    integrity: str


def package_url(kind: str, name: str, version: str) -> str:
    """Make the package URL that a signature's origins are matched against."""
    name = re.sub(r"[-_.]+", "-", name).lower() if kind == "pypi" else name
    return f"pkg:{kind}/{quote(name)}" + (f"@{quote(version, safe='')}" if version else "")


def request_of(launch: Command) -> PackageRequest | None:
    """Parse a command's entry as a request to a registry. Returns None for a path, a URL or a repository."""
    entry = launch.entry
    if entry.endswith((".tgz", ".tar.gz", ".whl", ".py")):
        return None
    if launch.kind == "npm" and (match := _NPM.fullmatch(entry)):
        wanted = match[2] or ""
        return PackageRequest(match[1], wanted, wanted if re.fullmatch(r"\d+\.\d+\.\d+([-+][\w.+-]+)?", wanted) else "")
    if launch.kind == "pypi" and (match := _PYPI.fullmatch(entry)):
        wanted = match[4] or (f"=={match[3]}" if match[3] not in (None, "latest") else "")
        exact = wanted[2:] if wanted.startswith("==") and _VERSION.fullmatch(wanted[2:]) else ""
        return PackageRequest(match[1], wanted, exact, match[2] or "")
    if launch.kind == "image" and (match := _IMAGE.fullmatch(entry)):
        return PackageRequest(match[1], entry, match[2] or "")
    return None


def passed_on(launch: Command, names: Words) -> list[str]:
    """Return the launcher's options with these names, to be given to its package manager as well."""
    return [f"{name}={value}" for name in names for value in launch.values(name)]


def resolve(context: CommandContext, request: PackageRequest) -> PackageRelease | None:
    """Return the release that a request stands for now, or None if the registry does not say.

    No code of the package is run.
    """
    try:
        release = {"npm": _npm, "pypi": _pypi, "image": _image}[context.launch.kind](context, request)
    except (ValueError, LookupError, TypeError):
        return None
    return release if not release.version or _VERSION.fullmatch(release.version) else None


def _npm(context: CommandContext, request: PackageRequest) -> PackageRelease:
    options = ["--json", "--fetch-retries=0", "--no-update-notifier", *passed_on(context.launch, NPM_OPTIONS)]
    spec = f"{request.name}@{request.range or 'latest'}"
    found = json.loads(context.ask(context.tool("npm"), "view", *options, spec, "name", "version", "dist") or "")
    if isinstance(found, list):
        import semver

        found = max(found, key=lambda release: semver.Version.parse(release["version"]))
    return PackageRelease(found["version"], str(found["dist"].get("integrity") or found["dist"]["shasum"]))


def _pypi(context: CommandContext, request: PackageRequest) -> PackageRelease:
    requirement = request.name + request.range
    safely = ("--no-deps", "--only-binary", ":all:", "--quiet")  # building a source archive would run it
    if context.launch.launcher == "pipx":
        report = ("--dry-run", "--ignore-installed", "--retries=0", "--report=-", requirement)
        index = passed_on(context.launch, ("--index-url",))
        listed = context.ask(context.which("python3"), "-I", "-m", "pip", "install", *safely, *index, *report)
        found = json.loads(listed or "")["install"][0]
        return PackageRelease(found["metadata"]["version"], found["download_info"]["archive_info"].get("hash", ""))
    options = (
        "--generate-hashes",
        "--no-header",
        "--refresh",
        "--system",
        NO_PROJECT,
        *passed_on(context.launch, (*INDEX_OPTIONS, "--python")),
    )
    listed = context.ask(context.tool("uv"), "pip", "compile", *safely[:-1], *options, "-", stdin=requirement) or ""
    archives = sorted(re.findall(r"--hash=(\S+)", listed))
    return PackageRelease(re.findall(r"==(\S+)", listed)[0], f"sha256:{digest(' '.join(archives))}" if archives else "")


def _image(context: CommandContext, request: PackageRequest) -> PackageRelease:
    if request.exact:
        return PackageRelease("", f"{request.name}@{request.exact}")
    engine = context.tool(context.launch.launcher)
    where = context.launch.words[1 : context.launch.words.index("run")]
    if (listed := context.ask(engine, *where, "image", "inspect", request.range)) is None:
        context.ask(engine, *where, "pull", request.range, seconds=600)
        listed = context.ask(engine, *where, "image", "inspect", request.range)
    image = json.loads(listed or "")[0]
    digests = image["RepoDigests"] or [image["Id"]]  # an image that was built here has only an id
    return PackageRelease("", str(digests[0]))


def installed_integrity(folder: Path, name: str) -> str | None:
    """Return the hash that npm verified when it installed the package `name` into `folder`."""
    try:
        lock = json.loads((folder / "package-lock.json").read_bytes())
        return str(lock["packages"][f"node_modules/{name}"]["integrity"])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def npm_programs(package: Path) -> dict[str, str]:
    """Return the programs that a package offers, with their paths in it."""
    try:
        manifest = json.loads((package / "package.json").read_bytes())
        offered = manifest["bin"] if isinstance(manifest["bin"], dict) else {manifest["name"]: manifest["bin"]}
        return {Path(name).name: str(path) for name, path in offered.items()}
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return {}


def npx_folder(context: CommandContext, spec: str) -> Path:
    """Return the folder in which npx keeps `spec`, named as libnpmexec does.

    It is wrong if an .npmrc moves the cache.
    """
    env = {name.lower(): value for name, value in context.env.items()}
    usual = Path(env["localappdata"], "npm-cache") if os.name == "nt" else Path(env.get("home", "~"), ".npm")
    cache = context.launch.option("--cache") or env.get("npm_config_cache") or usual
    return context.cwd / cache / "_npx" / hashlib.sha512(spec.encode()).hexdigest()[:16]


def exactly(launch: Command, request: PackageRequest, release: PackageRelease) -> str:
    """Return the entry that makes the launcher run `release` and nothing newer."""
    if launch.kind == "image":
        return release.integrity
    return request.name + (f"@{release.version}" if launch.kind == "npm" else f"{request.extras}=={release.version}")

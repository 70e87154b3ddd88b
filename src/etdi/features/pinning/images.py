"""Pins a container's image by its digest. The user's own engine is asked, so their registries and logins apply."""

import json

from msgspec.structs import replace

from etdi.core.jsontext import Object
from etdi.features.pinning.context import CommandContext
from etdi.features.pinning.packages import PackageRequest
from etdi.features.pinning.pin import Found

_PULL_SECONDS = 600
_PULL_OPTIONS = ("--platform", "--arch", "--os", "--variant", "--authfile", "--tls-verify")
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def with_digest(context: CommandContext, found: Found, digest: str) -> Found:
    """Complete the pin of an image, and rewrite the command to run exactly that one."""
    if not digest:
        return Found(replace(found.pin, unpinned="unresolved"), context.launch.words)
    return Found(replace(found.pin, integrity=digest), context.launch.running(digest))


def resolve(context: CommandContext, request: PackageRequest) -> str:
    """Return the digest that an image's name stands for here, or "" if there is none. A missing image is pulled."""
    if request.exact:
        return f"{request.name}@{request.exact}"
    launch = context.launch
    image = _inspect(context, request.range)
    if image is None or not _is_for(image, launch.option("--platform") or context.env.get("DOCKER_DEFAULT_PLATFORM")):
        given = (each for each in launch.given if each.at > launch.verb and each.name in _PULL_OPTIONS)
        options = [each.name if each.value is None else f"{each.name}={each.value}" for each in given]
        pulled = _ask(context, "pull", *options, request.range, seconds=_PULL_SECONDS)
        image = None if pulled is None else _inspect(context, request.range)
    try:
        return (
            str((image["RepoDigests"] or [image["Id"]])[0]) if image else ""
        )  # one that was built here has only an id
    except (LookupError, TypeError):
        return ""


def _ask(context: CommandContext, *words: str, seconds: float = 20) -> str | None:
    """Run the engine with the command's own choice of a daemon."""
    launch = context.launch
    return context.ask(context.tool(launch.launcher), *launch.words[1 : launch.verb], *words, seconds=seconds)


def _inspect(context: CommandContext, name: str) -> Object | None:
    """Return the engine's description of an image, or None if it does not have that image."""
    try:
        return dict(json.loads(_ask(context, "image", "inspect", name) or "")[0])
    except (ValueError, LookupError, TypeError):
        return None


def _is_for(image: Object, platform: str | None) -> bool:
    """Whether an image is built for a platform such as `linux/amd64`. If not, the engine would pull another."""
    asked = {_ARCHITECTURES.get(part, part) for part in (platform or "").split("/")[:2] if part}
    return asked <= {image.get("Os"), image.get("Architecture")}

"""Pins a container's image by its digest. The user's own engine is asked, so their registries and logins apply."""

import json

from msgspec.structs import replace

from etdi.features.pinning.context import CommandContext
from etdi.features.pinning.packages import PackageRequest
from etdi.features.pinning.pin import Found

_PULL_SECONDS = 600


def with_digest(context: CommandContext, found: Found, digest: str) -> Found:
    """Complete the pin of an image, and rewrite the command to run exactly that one."""
    if not digest:
        return Found(replace(found.pin, unpinned="unresolved"), context.launch.words)
    return Found(replace(found.pin, integrity=digest), context.launch.running(digest))


def resolve(context: CommandContext, request: PackageRequest) -> str:
    """Return the digest that an image's name stands for here, or "" if there is none. A missing image is pulled."""
    if request.exact:
        return f"{request.name}@{request.exact}"
    engine = context.tool(context.launch.launcher)
    where = context.launch.words[1 : context.launch.words.index("run")]
    if (listed := context.ask(engine, *where, "image", "inspect", request.range)) is None:
        context.ask(engine, *where, "pull", request.range, seconds=_PULL_SECONDS)
        listed = context.ask(engine, *where, "image", "inspect", request.range)
    try:
        image = json.loads(listed or "")[0]
        return str((image["RepoDigests"] or [image["Id"]])[0])  # an image that was built here has only an id
    except (ValueError, LookupError, TypeError):
        return ""

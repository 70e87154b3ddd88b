"""From what a trial has seen to the permissions that would allow it."""

# os.path's tests never raise, and these paths are the server's choice.
# ruff: noqa: PTH110, PTH112, PTH113

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from etdi.core.definitions.permissions import ANY_HOST, SOCKETS, parse_granted
from etdi.features.pinning.launch import PinnedPlan
from etdi.features.sandbox import caution, git, paths, proposal
from etdi.features.sandbox.grants import Grants, allowing
from etdi.features.sandbox.layout import TEMPORARY, within
from etdi.features.sandbox.link import PROXY_ADDRESS
from etdi.features.sandbox.plan import project_folder
from etdi.features.sandbox.program import Program
from etdi.features.sandbox.proposal import Proposal
from etdi.features.sandbox.trial import samples, variables
from etdi.features.sandbox.trial.syscalls import Access, Use
from etdi.features.sandbox.trial.watching import Watch
from etdi.store.home import Home
from etdi.store.project import is_project

_WRITING = (Use.WRITE, Use.REPLACE, Use.MAKE_FOLDER)
_SYSTEM = [*map(Path, ("/etc", "/var", "/run"))]
# Runtimes, git and browsers look for these, and do without them.
_OPTIONAL_NAMES = {"package.json", "node_modules", "pyvenv.cfg", "pyproject.toml"}
_OPTIONAL_IN_HOME = """
    .gitconfig .config/git .local/lib .local/bin .node_modules .npm .npmrc .pki .local/share/pki .fonts .fontconfig
    .local/share/fonts .config/fontconfig .cache/fontconfig .config/user-dirs.dirs .config/dconf .cache/dconf
    .config/chromium .config/google-chrome .config/pulse
"""
# Below each of these, a program has a folder of its own. Playwright has one for each browser.
_SHARED_IN_HOME = ".cache/ms-playwright .cache .config .local/share .local/state"
_AUTHORITIES = {"SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"}
_QUOTED_PATH = re.compile(rb"(?<![\w:/.])/[^\s\"'`:,;()\\\0]+")


class ServerNeeds:
    """Judges what one server did in its trials."""

    def __init__(self, home: Home, plan: PinnedPlan) -> None:
        assert plan.context
        self._home, self._user, self._words = home, Path.home(), variables.own_words(plan)
        self._plan, self._cwd = plan, plan.context.folder
        self.project = folder if is_project(folder := project_folder(plan)) else None
        self._own = paths.lay_out(home, Grants.of(()), Program.of(home, plan).needed, plan.context.cwd).code
        self._spelt_out = " ".join([*plan.context.launch.words[plan.context.launch.rest :], *plan.target.env.values()])

    def sample_folder(self, watch: Watch) -> Path:
        """The folder to name in made-up arguments: the first that the server is given, or else the project."""
        return next((path for path in watch.named if os.path.isdir(path)), self.project or TEMPORARY)

    def permissions(self, watch: Watch, *, has_started: bool) -> list[str]:
        """Return the permissions for all that the server tried in one trial."""
        quoted = {Path(os.path.normpath(os.fsdecode(path))) for path in _QUOTED_PATH.findall(watch.output)}
        accesses = watch.syscalls.accesses
        if not any(access.use is Use.READ for access in accesses):  # there is no strace, so go by its complaints
            accesses = accesses | {Access(path, Use.READ, was_missing=True) for path in quoted if os.path.isfile(path)}
        places = {
            ("write" if access.use in _WRITING else "read", self._place(path, watch))
            for access in accesses
            if (path := self._needed(access, watch, has_started))
        }
        files = [self._spelled(access, path) for access, path in sorted(places)]
        sockets = [SOCKETS] if watch.syscalls.binds_unix_socket else []
        return [*filter(_is_well_formed, files), *self._hosts(watch), *sockets]

    def for_variables(self, wanted: set[str], *, is_online: bool) -> Iterator[Proposal]:
        """Propose the `wanted` variables that the server does not have anyway, and what their values name."""
        assert self._plan.context
        env, launch, project = self._plan.context.env, self._plan.context.launch, project_folder(self._plan)
        reasons = dict.fromkeys(_AUTHORITIES & env.keys() if is_online else (), "for your certificate authorities")
        reasons |= dict.fromkeys(wanted, "it mentions that")
        given = {*self._plan.target.env, *self._home.config().server(self._plan.name).env, *launch.env}
        for name in sorted(reasons.keys() - given):
            if caution.is_secret_variable(name, env[name]):
                yield Proposal(f"env:{name}", reasons[name], "It may hold a secret.")
                continue
            yield Proposal(f"env:{name}", reasons[name])
            path = Path(os.path.realpath(self._cwd / env[name]))
            if not within(path, self._own) and not paths.is_never_granted(self._home, path):
                yield from proposal.for_words([env[name]], self._cwd, project, f"{name} names that")

    def _needed(self, access: Access, watch: Watch, has_started: bool) -> Path | None:
        """Return the path that must be granted for an access, or None if it needs none."""
        path = access.path
        optional = [self._user / name for name in _OPTIONAL_IN_HOME.split()]
        if (
            within(path, optional)
            or "__pycache__" in path.parts
            or (access.use not in _WRITING and within(path, self._own))
        ):
            return None
        if paths.is_never_granted(self._home, real := Path(os.path.realpath(path))):
            return None
        if access.use in _WRITING:
            return self._written(access, watch)
        if path.name == samples.FILE and access.use is Use.READ:
            return None if path.parent == TEMPORARY else path.parent
        if not os.path.exists(path) or within(real, self._own) or path.name in _OPTIONAL_NAMES:
            return None
        if self._is_shared(path):
            return None
        if access.was_missing:
            # Libraries try many of the system's files, and mostly do without them.
            is_own = not self._words.isdisjoint(re.findall(r"[a-z0-9]+", str(path).lower()))
            return (
                None
                if has_started and within(path, _SYSTEM) and not is_own and path.parts[1:3] != ("var", "tmp")
                else path
            )
        is_given = within(path, [*watch.named, *filter(None, [self.project])])
        return path if is_given and access.use is Use.READ and path not in (self.project, self._cwd) else None

    def _written(self, access: Access, watch: Watch) -> Path | None:
        path = access.path
        if within(path, [self._user / ".cache"]):  # it has an empty one in its private home
            return None
        is_scratch = within(path, [TEMPORARY]) and not within(path, [self._user, *filter(None, [self.project])])
        is_named = within(path, watch.named) or path.parent in {each.parent for each in watch.named} - {TEMPORARY}
        if is_scratch and not is_named and not (access.was_missing and os.path.isdir(path.parent)):
            return None
        if access.use is Use.WRITE and os.path.isfile(path):
            return path
        if access.use is Use.MAKE_FOLDER and os.path.isdir(path):
            return None
        folder = path if access.use is Use.MAKE_FOLDER else path.parent
        is_on_the_way = access.use is Use.MAKE_FOLDER and self._is_shared(folder)
        return None if folder == TEMPORARY or is_on_the_way else folder

    def _is_shared(self, path: Path) -> bool:
        """Whether this is a folder such as `~/.config`, which a program only passes on the way to its own."""
        return self._user in path.parents and any(
            (self._user / name).is_relative_to(path) for name in _SHARED_IN_HOME.split()
        )

    def _place(self, path: Path, watch: Watch) -> Path:
        """Widen a path to the folder that a person would grant for it."""
        if given := [folder for folder in watch.named if path.is_relative_to(folder) and os.path.isdir(folder)]:
            return max(given)
        if ".git" in path.parts:
            return git.repository_of(Path(*path.parts[: path.parts.index(".git")])) or path
        if path in watch.named:
            return path
        shared = [*filter(None, [self.project]), *(self._user / name for name in _SHARED_IN_HOME.split()), Path("/opt")]
        for folder in shared:
            if folder in path.parents:
                return folder / path.relative_to(folder).parts[0]
        is_dotted = self._user in path.parents and (first := path.relative_to(self._user).parts[0]).startswith(".")
        return self._user / first if is_dotted and first != ".local" else path

    def _spelled(self, access: str, path: Path) -> str:
        """Write a permission. It is relative to the project unless the server's command spells the path out."""
        if self.project and path.is_relative_to(self.project):
            path = Path(os.path.realpath(path))  # a link in the project may lead out of it
        if self.project and path.is_relative_to(self.project) and str(path) not in self._spelt_out:
            return f"fs:{access}:" + ("." if path == self.project else f"./{path.relative_to(self.project)}")
        return f"fs:{access}:{path}"

    def _hosts(self, watch: Watch) -> Iterator[str]:
        for permission in watch.blocked:
            yield ANY_HOST if permission.startswith(f"net:{samples.HOST}:") else permission
        for host, port in sorted(watch.syscalls.addresses):
            # Without the proxy, a client can be given only a port of this machine.
            if host == "127.0.0.1" and port >= 1024:
                yield from filter(None, [allowing(host, port)])


def ignores_proxy(watch: Watch) -> bool:
    """Whether the server tried to reach the network by itself, and never through the proxy."""
    addresses = watch.syscalls.addresses
    return not watch.blocked and any(port == 53 or host not in ("127.0.0.1", PROXY_ADDRESS) for host, port in addresses)


def _is_well_formed(permission: str) -> bool:
    with suppress(ValueError):
        permission.encode()
        return bool(parse_granted(permission))
    return False

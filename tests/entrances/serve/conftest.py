"""Starting a gateway takes a while, so tests share one for each set of settings, and each adds its own servers."""

import itertools
from contextlib import ExitStack

import pytest

from entrances.serve.gateway import Gateway, table
from support.identity import IdentityProvider
from support.world import World


class Site:
    """A home that is being served. The gateway picks up each server as it is added."""

    def __init__(self, folder, settings, env=None):
        self.world, self._names = World(folder), itertools.count()
        self._toml = settings + '\n[servers.unused]\ncommand = ["unused"]\n'
        self.world.configure(self._toml)
        self.gateway = Gateway(self.world, env)

    def add(self, keys=None, accept=True, **script):
        server = self.world.server(f"s{next(self._names)}", **script)
        self.edit(self._toml + table(server, **keys or {}))
        if accept:
            self.accept(server)
        return server

    def remove(self, server):
        self.edit(self._toml.replace(table(server), ""))

    def edit(self, toml):
        self._toml, draft = toml, self.world.home / "draft"
        draft.write_text(toml if "confirm" in toml else f'confirm = "none"\n{toml}')
        draft.replace(self.world.home / "etdi.toml")

    def accept(self, server):
        self.world.accept_in_process(server)

    def audit(self, server):
        return [record for record in self.world.audit() if record["server"] == server.name]


@pytest.fixture(scope="session")
def start(tmp_path_factory):
    """`start(settings)` is the site with those lines at the top of its etdi.toml."""
    sites = {}
    with ExitStack() as stack:

        def start(settings="", env=None):
            if settings not in sites:
                sites[settings] = Site(tmp_path_factory.mktemp("site"), "notify = false\n" + settings, env)
                stack.enter_context(sites[settings].gateway)
            return sites[settings]

        yield start


@pytest.fixture
def site(start):
    return start()


@pytest.fixture(scope="session")
def idp(tmp_path_factory):
    with IdentityProvider(tmp_path_factory.mktemp("idp")) as provider:
        yield provider

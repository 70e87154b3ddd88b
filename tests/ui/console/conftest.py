import os
import subprocess
from contextlib import ExitStack

import httpx2
import pytest

from etdi.core.definitions.snapshot import PLAIN_VIEW, Kind, Snapshot, index
from etdi.review import acceptance
from etdi.store.home import Home
from support.browser import chromium, tab
from support.host import PATIENCE


class Console:
    """A running `etdi console`."""

    def __init__(self, stack, command, env):
        self._stack = stack
        self.process = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | env)
        )
        stack.callback(self.process.terminate)
        self.link = self.process.stdout.readline().strip()
        self.origin = self.link.partition("/signin")[0]

    def client(self):
        return self._stack.enter_context(httpx2.Client(base_url=self.origin, trust_env=False, timeout=PATIENCE))

    def signed_in(self, client=None, link=None):
        """A client that sends what the console's own page sends."""
        client = client or self.client()
        key = client.get(link or self.link).headers["location"].removeprefix("/#key=")
        client.headers.update({"Origin": self.origin, "X-Etdi-Key": key})
        return client


@pytest.fixture
def start(world):
    with ExitStack() as stack:
        yield lambda *flags, **env: Console(stack, [*world.command, "console", *(flags or ["--no-open"])], env)


@pytest.fixture
def console(start):
    return start()


@pytest.fixture
def home(world):
    home = Home(world.home)
    yield home
    home.close()


@pytest.fixture
def show(home):
    """Record a server's definitions as its gateway would, and return their fingerprint."""

    def show(name, *tools, accept=False, **more):
        with home.database.transaction():
            record = home.servers.get(name).seeing(PLAIN_VIEW, Snapshot(index(Kind.TOOL, tools), **more))
            home.servers.save_seen(record)
        if accept:
            acceptance.accept(home, name, record.fingerprint)
        return record.fingerprint

    return show


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with tab(browser) as page:
        yield page
        assert page.problems == []

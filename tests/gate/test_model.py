"""Random histories against a simple model: nothing unaccepted is ever dispatched or shown."""

import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from etdi.core.errors import Refused
from etdi.features.approvals.requests import Approvals
from etdi.review import acceptance
from etdi.review.overview import Overview
from etdi.store.home import Home
from support.host import LEGACY, MODERN, code
from support.signing import Provider
from support.world import World, tool

NAMES = st.sampled_from(["plain", "signed"])
EDITIONS = st.sampled_from([1, 2, 3, None])  # None: the server does not offer the tool


class Gateway(RuleBasedStateMachine):
    @initialize(era=st.sampled_from([LEGACY, MODERN]), scope=st.sampled_from(["tool", "server"]), ask=st.booleans())
    def start(self, era, scope, ask):
        self.folder = tempfile.TemporaryDirectory()
        self.world, self.scope, self.ask = World(Path(self.folder.name)), scope, ask
        self.world.configure(f'scope = "{scope}"\nask = "{"always" if ask else "policy"}"\nolder_versions = "block"')
        self.home, self.provider = Home(self.world.home), Provider().trusted_by(self.world)
        self.server = self.world.server()
        self.offered, self.accepted, self.ever_accepted = {"plain": 1, "signed": 1}, {}, set()
        self.revoked, self.approved, self.requests, self.dispatched = False, set(), {}, 0
        self.offer()
        self.host = self.world.connect(self.server, era)
        self.accept()

    def offer(self):
        tools = [tool(name, f"<{name} {edition}>") for name, edition in self.offered.items()]
        version = f"{self.offered.get('signed')}.0.0"
        self.server.set(
            tools=[self.provider.sign(each, version) if each["name"] == "signed" else each for each in tools]
        )

    @rule(name=NAMES, edition=EDITIONS)
    def change(self, name, edition):
        self.offered = {key: value for key, value in {**self.offered, name: edition}.items() if value}
        self.offer()

    @rule()
    def accept(self):
        self.host.tools()
        try:
            acceptance.accept(self.home, "demo", Overview.read(self.home).fingerprint("demo"))
        except Refused:
            assert self.revoked and "signed" in self.offered
        else:
            assert not (self.revoked and "signed" in self.offered)
            self.accepted = dict(self.offered)
            self.ever_accepted |= self.offered.items()

    @precondition(lambda self: self.accepted)
    @rule()
    def forget(self):
        acceptance.forget(self.home, "demo")
        self.accepted = {}

    @precondition(lambda self: not self.revoked and self.dispatched > 1)
    @rule()
    def revoke(self):
        self.world.etdi("trust", "revoke", self.provider.name)
        self.revoked = True

    @precondition(lambda self: self.requests)
    @rule()
    def approve(self):
        call, request = self.requests.popitem()
        Approvals(self.home).decide(request, True, by="test")
        self.approved.add(call)

    @rule(name=NAMES, times=st.integers(1, 2))
    def call(self, name, times):
        edition = self.offered.get(name)
        unchanged = self.offered == self.accepted if self.scope == "server" else self.accepted.get(name) == edition
        trusted = bool(edition) and unchanged and not (self.revoked and name == "signed")
        for _ in range(times):
            result = self.host.call(name)
            runs = trusted and (not self.ask or (name, edition) in self.approved)
            assert (code(result) is None, code(result) == "APPROVAL_REQUIRED") == (runs, trusted and not runs)
            if runs:
                self.dispatched += 1
                self.approved.discard((name, edition))
            elif trusted:
                self.requests[name, edition] = result["_meta"]["etdi/decision"]["approval"]

    @rule()
    def list_tools(self):
        shown = {listed["description"] for listed in self.host.tools()}
        hidden = {"signed"} if self.revoked else set()
        assert shown == {f"<{name} {edition}>" for name, edition in self.accepted.items() if name not in hidden}

    @invariant()
    def nothing_else_was_dispatched_or_shown(self):
        assert len(self.server.calls) == self.dispatched
        for name in ("plain", "signed"):
            for edition in {1, 2, 3} - {edition for key, edition in self.ever_accepted if key == name}:
                assert f"<{name} {edition}>" not in self.host.transcript

    def teardown(self):
        if hasattr(self, "folder"):
            self.world.close()
            assert self.home.audit.verify().problem is None
            self.home.close()
            self.folder.cleanup()


TestGateway = Gateway.TestCase
TestGateway.settings = settings(max_examples=20, stateful_step_count=60)

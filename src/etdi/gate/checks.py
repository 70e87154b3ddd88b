"""The checks that only some homes use. Each is imported on first need, as most are heavy."""

from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from etdi.core.config import Config
from etdi.gate.self_protection import SelfProtection
from etdi.store.home import Home

if TYPE_CHECKING:
    from etdi.features.approvals.requests import Approvals
    from etdi.features.chains.frames import ChainCheck
    from etdi.features.policy.decider import Decider
    from etdi.features.sessions.tracker import Tracker
    from etdi.features.signing.verifier import Verifier
    from etdi.features.tool_tokens.feature import ToolTokens
    from etdi.store.alerts import Alerts


class Wanted(Struct, frozen=True):
    policy: bool
    chains: bool
    activity: bool  # sessions, which chains need, and a policy that reads them


class Checks:
    def __init__(self, home: Home, server: str) -> None:
        self._home, self._server = home, server
        self.self_protection = SelfProtection(home)

    def wanted(self, config: Config) -> Wanted:
        policy, chains = self._ruled(config)
        return Wanted(
            policy, chains, chains or config.tracks_activity or (policy and self.policy.reads_session(config))
        )

    def _ruled(self, config: Config) -> tuple[bool, bool]:
        """Whether by a policy, and whether by chains.json."""
        strict = config.server(self._server).profile == "strict"
        return strict or config.policy.required or self._home.has("policies"), strict or self._home.has("chains.json")

    def may_ask(self, config: Config) -> bool:
        """Whether anything in this home can ask the user for an approval."""
        always = any(settings.ask == "always" for settings in (config.defaults, *config.servers.values()))
        return always or config.tracks_activity or any(self._ruled(config)) or self._home.has("protected")

    def upkeep(self, config: Config) -> None:
        """The work that no call waits for."""
        if "activity" in vars(self):
            self.activity.flush()
        if self.may_ask(config):
            self.approvals.erase_expired()
        if config.alerts.webhook:
            self.alerts.outbox.start()
        if config.audit.prunes:
            from etdi.features.monitoring.retention import prune_in_background

            prune_in_background(self._home.path)

    @cached_property
    def signatures(self) -> "Verifier":
        from etdi.features.signing.verifier import Verifier

        return Verifier(self._home, self._server)

    @cached_property
    def tokens(self) -> "ToolTokens":
        from etdi.features.tool_tokens.feature import ToolTokens

        return ToolTokens(self._home, self._server)

    @cached_property
    def chains(self) -> "ChainCheck":
        from etdi.features.chains.frames import ChainCheck

        return ChainCheck(self._home, self._server)

    @cached_property
    def activity(self) -> "Tracker":
        from etdi.features.sessions.tracker import Tracker

        return Tracker(self._home, self._server)

    @cached_property
    def policy(self) -> "Decider":
        from etdi.features.policy.decider import Decider

        return Decider(self._home, self._server)

    @cached_property
    def approvals(self) -> "Approvals":
        from etdi.features.approvals.requests import Approvals

        return Approvals(self._home)

    @cached_property
    def alerts(self) -> "Alerts":
        from etdi.store.alerts import Alerts

        return Alerts(self._home)

"""What a signed-in person can do. An action is the JSON body of a POST, and names the right that it takes."""

from typing import ClassVar

from msgspec import Struct

from etdi.features.approvals.requests import Approvals
from etdi.review import acceptance
from etdi.store.alerts import Alerts
from etdi.store.home import Home
from etdi.ui.console.access import ConsoleUser, Right


def roles(home: Home, person: ConsoleUser) -> tuple[str, ...]:
    """Return a user's roles: those from the identity provider, or without one, those in the configuration."""
    return home.config().user.roles if person.roles is None else person.roles


class Action(Struct, frozen=True, forbid_unknown_fields=True):
    """The body of a POST. `right` is what a user needs to perform it."""

    right: ClassVar[Right]

    def perform(self, home: Home, person: ConsoleUser) -> None:
        raise NotImplementedError


class Accept(Action, frozen=True):
    """Accepts the definitions with this fingerprint, and changes which tools are excluded."""

    right = Right.REVIEW

    fingerprint: str
    server: str | None = None  # None for the whole snapshot
    exclude: tuple[str, ...] = ()
    include: tuple[str, ...] = ()

    def perform(self, home: Home, person: ConsoleUser) -> None:
        acceptance.accept(
            home, self.server, self.fingerprint, exclude=self.exclude, include=self.include, by=person.name
        )


class AnswerApproval(Action, frozen=True):
    """Approves or rejects one call."""

    right = Right.APPROVE

    id: str
    allow: bool
    waiting: bool = False  # whether the page showed the call as waiting

    def perform(self, home: Home, person: ConsoleUser) -> None:
        Approvals(home).decide_listed(
            self.id, self.allow, by=person.name, roles=roles(home, person), waiting=self.waiting
        )


class WatchRequest(Action, frozen=True):
    """Reports that an approver's page is open, so that gateways may hold a call for an answer."""

    right = Right.APPROVE

    def perform(self, home: Home, person: ConsoleUser) -> None:
        Approvals(home).watch()


class Acknowledge(Action, frozen=True):
    """Marks an alert as seen."""

    right = Right.REVIEW

    id: str

    def perform(self, home: Home, person: ConsoleUser) -> None:
        Alerts(home).acknowledge(self.id, person.name)


ACTIONS: dict[str, type[Action]] = {
    "accept": Accept,
    "decide": AnswerApproval,
    "watch": WatchRequest,
    "acknowledge": Acknowledge,
}

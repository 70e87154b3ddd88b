"""What the relay asks of its driver. The driver carries out the effects in order, and answers those that say so."""

from typing import TYPE_CHECKING, Any

from msgspec import Struct

from etdi.core.operations import Outcome
from etdi.wire.envelopes import Reply, ServerMessage
from etdi.wire.messages import Id

if TYPE_CHECKING:
    from etdi.wire.exchange import Exchange
    from etdi.wire.lists import ListCache


class ToHost(Struct, frozen=True):
    """Write this line to the host."""

    line: bytes


class ToServer(Struct, frozen=True):
    """Write this line to the server."""

    line: bytes


class Compare(Struct, frozen=True):
    """Compare these lists with the baseline, and set their `comparison`. If they `are_new`, record them for review."""

    lists: "ListCache"
    are_new: bool = False


class Decide(Struct, frozen=True):
    """Compare the request's lists, and ask the gate about each of its operations.

    The answer is one of `Relay.allow`, `deny`, `await_approval` and `list_again`.
    """

    exchange: "Exchange"


class Inspect(Struct, frozen=True):
    """Show the gate a reply that carries the result of `source`. The answer is `Relay.inspected`.

    `source` is the exchange itself, or the call that started the task which this exchange asks about.
    """

    exchange: "Exchange"
    source: "Exchange"
    reply: Reply


class InspectNotice(Struct, frozen=True):
    """Show the gate a notification about the task that `source` started. The answer is `Relay.pass_to_host`."""

    source: "Exchange"
    notice: ServerMessage


class Finished(Struct, frozen=True):
    """Record how a request ended that the gate had allowed."""

    exchange: "Exchange"
    outcome: Outcome


class Abandoned(Struct, frozen=True):
    """Stop working on a request that ended before it was sent."""

    exchange: "Exchange"


class Answered(Struct, frozen=True):
    """The host has answered a question from `Relay.ask_host`. `result` is None for an error."""

    question: Id
    result: Any


class Warn(Struct, frozen=True):
    """Tell the user's log of something that no reply will say. The text is etdi's own."""

    text: str


Effect = ToHost | ToServer | Compare | Decide | Inspect | InspectNotice | Finished | Abandoned | Answered | Warn

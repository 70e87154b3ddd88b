"""The values that pass between the gate, its checks and its entrances."""

from typing import Any

from msgspec import Struct

from etdi.core import jsontext
from etdi.core.jsontext import Object

CALL_TOKEN = "etdi/call"
PARENT_VARIABLE = "ETDI_PARENT"  # set for a guarded server, so that a gateway which it starts knows it for a tool
SERVED_VARIABLE = "ETDI_SERVED"  # set for a server that runs for signed-in users, who must not get the owner's rights


class Caller(Struct, frozen=True):
    """Who calls. All of it comes from the operator or a verified token, never from a model or a server."""

    user: str = ""  # empty for the owner of the home
    claims: Object | None = None  # of a verified access token
    roles: tuple[str, ...] | None = None  # None: those under [user] in etdi.toml
    scopes: frozenset[str] | None = None  # None where no token limits the caller
    is_tool: bool = False


OWNER = Caller()


class Operation(Struct, frozen=True):
    tool: str
    arguments: Any
    meta: Object
    digest: str  # of the arguments
    line: bytes = b""  # the request as the server will get it, if it came as JSON-RPC

    @classmethod
    def of(cls, params: Object, line: bytes = b"") -> "Operation":
        """From the `params` of a `tools/call`."""
        arguments, meta = params.get("arguments"), params.get("_meta")
        arguments = {} if arguments is None else arguments
        meta = meta if isinstance(meta, dict) else {}
        return cls(str(params.get("name")), arguments, meta, jsontext.digest(arguments), line)


class Signer(Struct, frozen=True):
    """What a verified signature says of a tool."""

    provider: str
    tool_id: str
    version: str
    permissions: tuple[str, ...]
    older: bool = False  # a version accepted earlier, which `older_versions` lets run in place of the baseline's

    @property
    def scopes(self) -> tuple[str, ...]:
        """The permissions that are OAuth scopes."""
        return tuple(name for name in self.permissions if not name.startswith(("fs:", "net:", "env:")))


class ApprovalReason(Struct, frozen=True):
    """A check passes, if a person approves. With `roles`, the person must have one of them."""

    reason: str
    roles: tuple[str, ...] = ()


class Chain(Struct, frozen=True):
    """Where a call stands among nested calls."""

    tools: tuple[str, ...]  # SERVER/TOOL, from the host's call to this one
    parent: int | None = None  # the `allowed` record of the call that made this one
    ask: ApprovalReason | None = None
    origin: Caller = OWNER  # who made the first call, and whose rights every call of the chain has
    state: Any = None  # the chain check's own


class Activity(Struct, frozen=True):
    """The caller's session, as this call finds it."""

    session: str
    context: Object  # policy's `context.session`
    ask: ApprovalReason | None = None
    state: Any = None  # the tracker's own


class CallContext(Struct, frozen=True):
    """All that the earlier checks found out about a call."""

    server: str
    call: Operation
    caller: Caller
    definition: Object  # the tool, as accepted
    signer: Signer | None
    chain: Chain | None
    activity: Activity | None


class NeedsApproval(Struct, frozen=True):
    """Every check has passed but approval."""

    facts: CallContext
    asks: tuple[ApprovalReason, ...]
    approval: str  # the id of the waiting request
    record: Object  # what the checks have to say in the audit log


class Permit(Struct, frozen=True):
    """Leave to dispatch one call, once. Its `allowed` record is stored already."""

    facts: CallContext
    record: int
    started: float
    token: str | None = None  # goes into the call's `_meta` as `CALL_TOKEN`
    approval: str | None = None
    asks: tuple[ApprovalReason, ...] = ()  # what the approval answered


class Outcome(Struct, frozen=True):
    failed: bool
    how: str  # "result", "tool-error", "rpc-error", "input-required", "cancelled", "withheld" or "lost"
    size: int = 0

"""The context of a call. Nothing here comes from the model or the server."""

import subprocess
import threading
import time
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from etdi.core.config import Config
from etdi.core.config.policy import Device, Location, User
from etdi.core.config.section import Section
from etdi.core.jsontext import Object
from etdi.core.operations import Caller
from etdi.features.policy.request import failure
from etdi.features.policy.values import Extension, Reads, below, select
from etdi.gate.context import CallContext


class UserFacts(Section, frozen=True):
    """Who calls, from where, and on what."""

    user: User = User()
    location: Location = Location()
    device: Device = Device()


class SessionFacts(Section, frozen=True, rename="camel"):
    id: str = ""
    request_count: int = 1
    risk_score: int = 0
    labels: tuple[str, ...] = ()


class ChainFacts(Section, frozen=True):
    depth: int = 1
    caller: str = ""  # the tool that makes this call
    tools: tuple[str, ...] = ()  # from the host's call to this one


class DataFacts(Section, frozen=True):
    classification: str = ""


class Given(Struct, frozen=True, forbid_unknown_fields=True):
    """Values that replace those of this moment, for `policy test` and `policy explain`. A gate gives none."""

    time: datetime | None = None
    user: Object = {}
    location: Object = {}
    device: Object = {}
    session: Object = {}
    chain: Object = {}
    data: Object = {}

    def __post_init__(self) -> None:
        for name, shape in SHAPES.items():
            try:
                msgspec.convert(getattr(self, name), shape)
            except msgspec.ValidationError as error:
                raise ValueError(f"{name}: {error}") from None


SHAPES: dict[str, type[Struct]] = {
    "user": User,
    "location": Location,
    "device": Device,
    "session": SessionFacts,
    "chain": ChainFacts,
    "data": DataFacts,
}
NOTHING = Given()
_SECTIONS = ("user", "time", "location", "device", "session", "chain")


class PolicyContext:
    """Under one configuration."""

    def __init__(self, config: Config, folder: str) -> None:
        self._policy, self._folder = config.policy, folder
        self._configured = UserFacts(config.user, config.policy.location, config.policy.device)
        self._zone = ZoneInfo(config.policy.timezone) if config.policy.timezone else None
        self._reported: tuple[float, UserFacts] | None = None
        self._lock = threading.Lock()

    def of(self, facts: CallContext, reads: Reads, given: Given) -> Object:
        """The part that policies read, without `args` and `data`."""
        context = {}
        for name in _SECTIONS:
            if reads is True or name in reads:
                if name == "session" and not facts.activity and given is NOTHING:  # an empty one could pass a forbid
                    raise failure("it began to read the session during this call, which can be made again")
                section = self._time(given) if name == "time" else self._section(name, facts) | getattr(given, name)
                context[name] = select(section, below(reads, name))
        return context

    def _section(self, name: str, facts: CallContext) -> Object:
        if name == "session":
            return facts.activity.context if facts.activity else dict(msgspec.to_builtins(SessionFacts()))
        if name == "chain":
            tools = facts.chain.tools if facts.chain else (f"{facts.server}/{facts.operation.family}",)
            return asdict(ChainFacts(len(tools), tools[-2] if len(tools) > 1 else "", tools))
        caller = facts.caller
        section = asdict(getattr(self._guest(caller) if caller.user or caller.claims else self._owner(), name))
        return section | {"roles": caller.roles} if name == "user" and caller.roles is not None else section

    def _time(self, given: Given) -> Object:
        """To the minute, so that a decision can be cached with the whole request as its key."""
        moment = given.time or datetime.now(UTC)
        local = moment.astimezone(self._zone) if moment.tzinfo else moment.replace(tzinfo=self._zone)
        now = Extension("datetime", local.astimezone(UTC).isoformat()[:16] + ":00Z")
        return {"now": now, "hour": local.hour, "minute": local.minute, "weekday": local.isoweekday()}

    def _guest(self, caller: Caller) -> UserFacts:
        """The operator's configuration and command describe the operator, so none of that applies."""
        claims, names = caller.claims or {}, self._policy.claims
        methods = claims.get("amr")  # RFC 8176
        user = {"id": caller.user, "mfa": isinstance(methods, list) and "mfa" in methods}
        for fact in ("department", "clearance", "training"):
            if (value := claims.get(getattr(names, fact))) is not None:
                user[fact] = value
        tables = {"user": user}
        for fact in ("location", "device"):
            value = claims.get(getattr(names, fact)) or {}
            tables[fact] = (
                select(value, dict.fromkeys(SHAPES[fact].__struct_fields__, True)) if isinstance(value, dict) else value
            )
        try:
            return msgspec.convert(tables, UserFacts, strict=False)
        except msgspec.ValidationError as error:
            raise failure(f"a claim of the user's token has the wrong type ({error})") from None

    def _owner(self) -> UserFacts:
        if not self._policy.context_command:
            return self._configured
        with self._lock:
            if self._reported is None or not 0 <= time.time() - self._reported[0] < self._policy.context_seconds:
                self._reported = time.time(), self._run()  # the wall clock, as a laptop may wake up elsewhere
            return self._reported[1]

    def _run(self) -> UserFacts:
        try:
            output = subprocess.run(
                self._policy.context_command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                cwd=self._folder,
                timeout=self._policy.timeout_seconds,
                check=True,
            ).stdout
            tables: dict[str, Any] = msgspec.to_builtins(self._configured)
            for name, table in msgspec.json.decode(output.decode("utf-8-sig"), type=dict[str, Object]).items():
                tables[name] = tables.get(name, {}) | table
            return msgspec.convert(tables, UserFacts)
        except subprocess.TimeoutExpired:
            raise failure("`context_command` did not finish in time") from None
        except subprocess.CalledProcessError as error:
            raise failure(f"`context_command` ended with status {error.returncode}") from None
        except OSError as error:
            raise failure(f"`context_command` could not start ({error.strerror})") from None
        except ValueError as error:
            raise failure(f"`context_command` did not print the expected JSON ({error})") from None

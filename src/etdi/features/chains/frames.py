"""The call-chain check of one gate: it finds the caller by its token, and asks the verifier."""

from collections import Counter

from etdi.core.config import Config
from etdi.core.errors import ConfigError
from etdi.core.jsontext import Object
from etdi.core.operations import CALL_TOKEN, CallContext, Caller, Chain, Operation
from etdi.core.verdict import Code, Denial, Denied
from etdi.features.chains.processes import descends_from_a_server
from etdi.features.chains.rates import Rates
from etdi.features.chains.rules import Rules, parse
from etdi.features.chains.tokens import Frame, Tokens
from etdi.features.chains.verifier import verify, verify_depth
from etdi.store.home import Home, WatchedFile

_DROPPED = "It comes from a tool, which did not pass on the token of its own call. Tell the user."
_INVALID = "Its call token is not that of a call that is still running. Tell the user."


class ChainCheck:
    def __init__(self, home: Home, server: str) -> None:
        self._home, self._server = home, server
        self._file: WatchedFile[Rules | None] = WatchedFile(home.path / "chains.json", parse, None)
        self._tokens, self._rates = Tokens(home.database), Rates(home.database)
        self._twins: tuple[tuple[int, int] | None, frozenset[str]] = None, frozenset()

    def rules(self) -> Rules:
        if (rules := self._file.read()) is None:
            raise ConfigError(f"{self._file.path} is missing, and the strict profile needs it")
        return rules

    def check(self, config: Config, call: Operation, caller: Caller, record: Object) -> Chain:
        rules = self.rules()
        callee, parent = f"{self._server}/{call.tool}", self.locate(call, caller, record)
        if parent is None:
            verify_depth(rules, 1)
            return Chain((callee,), None, None, caller)
        tools = (*parent.tools, callee)
        held, needed = config.tool(*tools[-2].split("/", 1)).privilege, config.tool(self._server, call.tool).privilege
        ask = verify(rules, tools, self._ambiguous(), held, needed)
        pair, limits = "\n".join(tools[-2:]), rules.limits(*tools[-2:])
        number = self._rates.check(pair, limits)  # now, so that it comes before policy and nobody is asked in vain
        return Chain(tools, parent.seq, ask, parent.origin, (pair, limits, number))

    def count(self, facts: CallContext) -> None:
        """Inside the transaction of the `allowed` record, as `enter` is."""
        if facts.chain and facts.chain.state:
            self._rates.count(*facts.chain.state)

    def enter(self, facts: CallContext, seq: int) -> str:
        assert facts.chain and facts.activity
        return self._tokens.issue(seq, facts.chain.tools, facts.chain.origin, facts.activity.session)

    def leave(self, token: str) -> None:
        self._tokens.revoke(token)

    def locate(self, call: Operation, caller: Caller, record: Object) -> Frame | None:
        """The call that made this one, if any, which `record` is told of."""
        if CALL_TOKEN not in call.meta:
            if caller.is_tool or (not caller.user and descends_from_a_server()):
                raise Denied(Denial(Code.CALL_TOKEN_INVALID, _DROPPED))
            return None
        if not (parent := self._tokens.redeem(call.meta[CALL_TOKEN])):
            raise Denied(Denial(Code.CALL_TOKEN_INVALID, _INVALID))
        chain = *parent.tools, f"{self._server}/{call.tool[:256]}"
        record |= {"chain": chain, "parent": parent.seq, "session": parent.session}
        if parent.origin.user:
            record["user"] = parent.origin.user
        if caller.user:
            record["via"] = caller.user
        return parent

    def _ambiguous(self) -> frozenset[str]:
        """The tool names that more than one server offers, or was accepted with."""
        # The call's standing has just read the revision, so this takes that reading.
        if (revision := self._home.database.revision(age=1)) != self._twins[0]:
            offers: Counter[str] = Counter()
            for record in self._home.servers.all():
                accepted = [entry.snapshot for entry in record.baseline.accepted] if record.baseline else []
                offers.update({name for snapshot in (*record.current, *accepted) for name in snapshot.tools})
            self._twins = revision, frozenset(name for name, servers in offers.items() if servers > 1)
        return self._twins[1]

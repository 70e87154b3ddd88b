import pytest

from etdi.core.definitions.snapshot import Kind
from etdi.core.operations import Activity, Caller, Operation
from etdi.core.verdict import Denied
from etdi.features.policy import reads
from etdi.features.policy.decider import Decider
from etdi.gate.context import CallContext
from etdi.store.home import Home
from support.world import tool

SESSION = Activity("s")


class Desk:
    """A home's policy check alone, for tables too long to run through a gateway."""

    def __init__(self, world):
        self.world, self.folder = world, world.home / "policies"
        self._home = Home(world.home)
        self._decider = Decider(self._home)
        self.definition = tool()

    def write(self, text, name="main.cedar"):
        self.folder.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def forbid(self, condition):
        """Permit all else, which is where a skipped rule would let a call through."""
        scope = "(principal, action, resource)"
        self.write(f'permit{scope};\n@id("no") forbid{scope} when {{ {condition} }};')

    def decide(self, arguments=None, caller=None, signer=None, chain=None, activity=SESSION):
        """`allow`, `ask`, or the code of the denial."""
        operation = Operation.of({"name": self.definition["name"], "arguments": arguments})
        return self._check(CallContext("demo", operation, caller or Caller(), self.definition, signer, chain, activity))

    def read(self, uri):
        return self._check(CallContext("demo", reads.operation(Kind.TEMPLATE, uri, {}), Caller(), activity=SESSION))

    def prompt(self, name, arguments=None):
        operation = reads.operation(Kind.PROMPT, name, arguments or {})
        return self._check(CallContext("demo", operation, Caller(), activity=SESSION))

    def _check(self, call):
        call.config, call.is_scored = self._home.config(), call.activity is not None
        self.record, self.ask, self.denial = call.audit, None, None
        try:
            self.ask = self._decider.check(call)
        except Denied as denied:
            self.denial = denied.denial
            return denied.denial.code
        return "ask" if self.ask else "allow"


@pytest.fixture
def desk(world):
    return Desk(world)

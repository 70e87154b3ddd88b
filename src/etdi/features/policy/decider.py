"""The policy check on a call. The first step that fails denies.

1. The policies load, and carry the signature that the configuration requires.
2. The arguments fit the accepted input schema.
3. Each resource can be told for sure, and lies within the tool's permissions.
4. The engine permits the call for each resource, with no error.
5. If a permit that matched wants approval, the gate is told to ask.
"""

import time
from typing import TYPE_CHECKING

from msgspec import Struct

from etdi.core.config import Config
from etdi.core.errors import UsageError
from etdi.core.jsontext import Object
from etdi.core.operations import ApprovalReason
from etdi.core.verdict import Denial, Denied
from etdi.features.policy import places, request, values
from etdi.features.policy.context import NOTHING, Given, PolicyContext
from etdi.features.policy.engines import NEEDS_POLICY, Engines
from etdi.features.policy.request import CALL, READ, Decision, Engine, Entity, Judge, failure, refusal
from etdi.features.policy.resources import Resources
from etdi.gate.context import CallContext
from etdi.store.home import Generation, Home

if TYPE_CHECKING:
    from etdi.features.policy.arguments import InputSchema

_COMPILED_KEPT = 5000
NAMED = 10  # policies in one denial or record
_MOVING = frozenset({"move", "mv", "rename", "copy", "cp"})  # words in a tool's name


class Ruling(Struct):
    """How a call was decided, as far as the steps went."""

    source: str = ""  # empty where there is no policy
    denial: Denial | None = None
    ask: ApprovalReason | None = None
    policies: list[str] = []
    context: Object = {}  # what policies read, without `args` and `data`
    steps: list[tuple[Entity, str, Decision | None]] = []  # each resource, its classification, and the answer
    judge: Judge | None = None
    last: tuple[Entity, Object] | None = None  # the last resource and context that the judge was given

    @property
    def outcome(self) -> str:
        return "deny" if self.denial else "ask" if self.ask else "allow"


class _Compiled(Struct, frozen=True):
    """What stays the same from one use of a tool, a prompt or a resource to the next."""

    engine: Engine
    schema: "InputSchema | None"
    resources: Resources
    judge: Judge
    forbidden: list[Entity]  # the paths that a `forbid` names, if this tool moves or copies

    def carried(self, resources: list[Entity]) -> list[Entity]:
        """Returns the forbidden paths inside `resources`, since moving or copying a folder takes them along."""
        return [path for path in self.forbidden if any(resource.uid in path.parents for resource in resources)]


class _Setup(Struct, frozen=True):
    config: Config
    engines: Engines
    context: PolicyContext
    compiled: dict[tuple[object, ...], _Compiled] = {}  # by content, so that all connections share them


class Decider:
    """Applies the policy of one home, for all of its servers."""

    def __init__(self, home: Home) -> None:
        self.generation: Generation | None = None  # in a gateway: the latest, which has looked at the policy files
        self._home = home
        self._setup: _Setup | None = None

    def check(self, call: CallContext) -> ApprovalReason | None:
        """Raises `Denied`. What it adds to the audit record holds no value of an argument."""
        config, record, ruling = call.config, call.audit, self.rule(call)
        if not (ruling.source or ruling.denial):
            return None
        entry: Object = {"source": ruling.source, "decision": ruling.outcome, "policies": ruling.policies}
        record["policy"] = entry
        if ruling.context:
            entry["context"] = values.plain(ruling.context)
        # A dry run cannot stand in for the policy that `strict` requires.
        if config.policy.dry_run and call.settings.profile != "strict":
            entry["dry_run"] = True
            if ruling.denial:
                entry.update(code=ruling.denial.code, reason=ruling.denial.reason)
            return None
        if ruling.denial:
            raise Denied(ruling.denial)
        return ruling.ask

    def rule(self, call: CallContext, given: Given = NOTHING) -> Ruling:
        """Decide on an operation, and say how. `given` replaces parts of the context, to try a policy out."""
        ruling = Ruling()
        try:
            self._rule(call.config, call, given, ruling)
        except Denied as denied:
            ruling.denial = denied.denial
        except UsageError as error:
            ruling.denial = failure(str(error)).denial
        if ruling.denial:
            ruling.policies = ruling.denial.detail.get("policies", [])
        return ruling

    def reads_session(self, config: Config) -> bool:
        return self._under(config).engines.reads_session(self.generation)

    def _under(self, config: Config) -> _Setup:
        setup = self._setup
        if setup is None or setup.config is not config:
            path = self._home.path
            setup = self._setup = _Setup(config, Engines(path, config.policy), PolicyContext(config, str(path)))
        return setup

    def _rule(self, config: Config, facts: CallContext, given: Given, ruling: Ruling) -> None:
        setup = self._under(config)
        # 1
        current = setup.engines.current(self.generation)
        if current is None:
            if facts.settings.profile == "strict":
                raise failure(NEEDS_POLICY)
            return
        engine, ruling.source = current
        tool, arguments = _compiled(setup, engine, facts), facts.operation.arguments
        judge = ruling.judge = tool.judge
        # 2
        if tool.schema:
            tool.schema.check(arguments)
        # 3
        resources = tool.resources.of(arguments, judge.names_places)
        resources += tool.carried(resources)
        # 4
        ruling.context = setup.context.of(facts, judge.reads, given)
        context = dict(ruling.context)
        if judge.reads is True or "args" in judge.reads:
            context["args"] = judge.arguments(arguments)
        permits: dict[str, None] = {}
        asking: Decision | None = None
        deadline = time.monotonic() + config.policy.timeout_seconds
        for resource in resources:
            if ruling.steps and time.monotonic() > deadline:
                raise failure("the call has too many resources to decide in time")
            level = given.data.get("classification", tool.resources.classification(resource))
            if judge.reads is True or "data" in judge.reads:
                context["data"] = {"classification": level}
            ruling.steps.append((resource, level, None))
            ruling.last = resource, context
            decision = judge.decide(resource, context)
            ruling.steps[-1] = resource, level, decision
            if not decision.allowed:
                raise _forbidden(decision)
            permits |= dict.fromkeys(decision.policies[:NAMED])
            asking = asking or (decision if decision.asking else None)
        # 5
        ruling.policies = list(permits)[:NAMED]
        if asking:
            ruling.ask = ApprovalReason(
                f"Policy {', '.join(asking.asking[:NAMED])} asks for approval. {asking.reason}".strip()
            )


def _compiled(setup: _Setup, engine: Engine, call: CallContext) -> _Compiled:
    operation = call.operation
    key = call.server, operation.kind, operation.name, call.definition_digest, call.signer
    if (known := setup.compiled.get(key)) is None or known.engine is not engine:
        if len(setup.compiled) >= _COMPILED_KEPT:
            setup.compiled.clear()
        known = setup.compiled[key] = _compile(setup.config, engine, call)
    return known


def _compile(config: Config, engine: Engine, call: CallContext) -> _Compiled:
    from etdi.features.policy.arguments import InputSchema  # its validator is large, and needed only with a policy

    operation, settings = call.operation, config.tool(call.server, call.operation.name)
    if not operation.is_call:
        judge = engine.judge(request.reader(call.server, operation.kind, operation.name, settings), READ)
        return _Compiled(engine, None, Resources.of_read(config, call.server, operation), judge, [])
    judge = engine.judge(
        request.principal(call.server, call.definition, settings, call.signer), settings.action or CALL
    )
    moves = not _MOVING.isdisjoint(places.words(operation.name).split())
    forbidden = [request.path_entity(path) for path in judge.forbidden_paths if moves]
    resources = Resources(config, call.server, settings, call.definition, call.signer)
    return _Compiled(engine, InputSchema(call.definition), resources, judge, forbidden)


def _forbidden(decision: Decision) -> Denied:
    names = list(decision.policies[:NAMED])
    cause = f"Policy {', '.join(names)} forbids this call." if names else "No policy permits this call."
    return refusal(" ".join(filter(None, [cause, decision.reason])), policies=names)

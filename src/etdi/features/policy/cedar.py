"""The embedded engine. No I/O.

Cedar skips a policy whose evaluation fails, so an erroring `forbid` would allow. Here any error denies.
"""

import re
from typing import Any

import cedarpy
from msgspec import Raw, Struct
from msgspec.structs import replace

from etdi.core.jsontext import Object
from etdi.core.verdict import Denied
from etdi.features.policy import request, values
from etdi.features.policy.request import Decision, Entity, Uid
from etdi.features.policy.rules import Rule
from etdi.features.policy.values import Extension, below, cedar_json, select

_UNREADABLE = Extension("unknown", "argument")  # evaluating it is an error

# Cedar's own messages can quote arguments, so they reach neither the model nor the log.
_ERROR = re.compile(r"error while evaluating policy `(policy\d+)`: (.{0,200})", re.DOTALL)
_UNKNOWN = "the expression contains unknown"
_CAUSES = {
    _UNKNOWN: "reads an argument that Cedar cannot represent (a fraction, null, huge value)",
    "type error": "meets a value of the wrong type",
    "integer overflow": "overflows a 64-bit integer",
    "record does not have": "reads an argument or attribute that this call does not have",
    "does not have the attribute": "reads an attribute that this tool or resource does not have",
}

_ANSWERS, _QUESTION_BYTES = 128, 2048  # remembered for each tool


class _Question(Struct, frozen=True):
    """All that Cedar is told about one call, beyond its tool."""

    uid: Uid
    resource: bytes
    context: bytes


class Cedar:
    def __init__(self, rules: list[Rule]) -> None:
        self.rules = rules

    def judge(self, principal: Entity, action: str) -> "CedarJudge":
        acting = request.action(action)
        rules = [rule for rule in self.rules if rule.covers("principal", principal) and rule.covers("action", acting)]
        return CedarJudge(rules, principal, acting)


class CedarJudge:
    """Cedar is given only the rules in scope, and only the attributes and ancestors that they mention."""

    def __init__(self, rules: list[Rule], principal: Entity, action: Entity) -> None:
        self._rules = {f"policy{number}": rule for number, rule in enumerate(rules)}
        self._policies = cedarpy.PolicySet.from_str("\n".join(rule.text for rule in rules))
        self._mentioned = frozenset().union(*(rule.entities for rule in rules))
        reads = values.tree(
            (steps for rule in rules for steps in rule.whole), (steps for rule in rules for steps in rule.present)
        )
        self.reads = below(reads, "context")
        self._resource_reads = below(reads, "resource")
        self.names_places = any(rule.names_places for rule in rules)
        forbidden = {uid for rule in rules if rule.tree["effect"] == "forbid" for uid in rule.entities}
        self.forbidden_paths = tuple(sorted(uid.id for uid in forbidden if uid.type == "Path"))
        self._scope = {"principal": values.plain(principal.uid), "action": values.plain(action.uid)}
        self._fixed = (replace(principal, attrs=select(principal.attrs, below(reads, "principal"))), action)
        self._entities: tuple[bytes, cedarpy.Entities] | None = None
        self._answered: dict[_Question, Decision] = {}
        self._worded: dict[frozenset[str], Decision] = {}  # by the rules that decided, which settle all of it

    def arguments(self, arguments: Object) -> Any:
        return values.Mapping(_UNREADABLE).of(arguments, below(self.reads, "args"))

    def decide(self, resource: Entity, context: Object) -> Decision:
        """The answer depends on nothing but the question, and calls often differ only in what no rule reads."""
        question = self._question(resource, context)
        if (decision := self._answered.get(question)) is None:
            decision = self._decision(self._ask(self._policies, question))
            if len(self._answered) >= _ANSWERS:
                self._answered = {}
            if len(question.resource) + len(question.context) <= _QUESTION_BYTES:
                self._answered[question] = decision
        return decision

    def explain(self, resource: Entity, context: Object) -> list[Object]:
        """Cedar names only the rules that decided, so each is tried alone, and then part by part."""
        question, report = self._question(resource, context), []
        for rule in self._rules.values():
            found, because = self._ask(rule.text, question).diagnostics, ""
            if found.errors:
                result, because = "an error", found.errors[0].partition("`: ")[2]
                because = _CAUSES[_UNKNOWN] if because.startswith(_UNKNOWN) else because
            elif found.reasons:
                result = "applies"
            else:
                failing = (why for why, part in rule.parts() if not self._ask(part, question).allowed)
                result, because = "does not apply", next(failing, "")
            about = {"policy": rule.name, "where": rule.where, "effect": rule.tree["effect"]}
            report.append({**about, "result": result, "because": because})
        return report

    def _question(self, resource: Entity, context: Object) -> _Question:
        uid = resource.uid
        # A rule can only compare an id with one that it names, or with the tool's server.
        if uid.type != "Server" and uid not in self._mentioned and (other := Uid(uid.type, "?")) not in self._mentioned:
            uid = other
        parents = tuple(parent for parent in resource.parents if parent in self._mentioned)
        narrowed = Entity(uid, select(resource.attrs, self._resource_reads), parents)
        return _Question(uid, cedar_json(narrowed), cedar_json(context))

    def _ask(self, policies: cedarpy.PolicySet | str, question: _Question) -> cedarpy.AuthzResult:
        known = self._entities
        if known is None or known[0] != question.resource:
            text = cedar_json((*self._fixed, Raw(question.resource))).decode()
            known = self._entities = question.resource, cedarpy.Entities.from_json_str(text)
        uid = {"type": question.uid.type, "id": question.uid.id}
        asked = {**self._scope, "resource": uid, "context": question.context.decode()}
        return cedarpy.is_authorized(asked, policies, known[1])

    def _decision(self, answer: cedarpy.AuthzResult) -> Decision:
        if answer.diagnostics.errors:
            raise self._failure(answer.diagnostics.errors)
        reasons = frozenset(answer.diagnostics.reasons)
        if (decision := self._worded.get(reasons)) is None:
            if len(self._worded) >= _ANSWERS:
                self._worded = {}
            decision = self._worded[reasons] = self._word(answer.allowed, reasons)
        return decision

    def _word(self, allowed: bool, reasons: frozenset[str]) -> Decision:
        rules = [self._rules[key] for key in sorted(reasons, key=lambda key: int(key[6:]))]
        asking = tuple(rule.name for rule in rules if allowed and "ask" in rule.annotations)
        said = (rule.annotations.get("ask" if allowed else "reason") for rule in rules)
        return Decision(allowed, tuple(rule.name for rule in rules), asking, " ".join(filter(None, said))[:1000])

    def _failure(self, errors: list[str]) -> Denied:
        failed = {self._rules[match[1]].name: match[2] for error in errors if (match := _ERROR.match(error))}
        if not failed:
            return request.failure("Cedar could not read the request")
        name = min(failed)
        cause = next((cause for sign, cause in _CAUSES.items() if sign in failed[name]), "fails on this call")
        return request.failure(f"policy {name} {cause}", policies=sorted(failed))

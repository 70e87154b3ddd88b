"""Asks Open Policy Agent, through its Data API."""

import os

import httpx2
import msgspec
from msgspec import Struct

from etdi.core.config.policy import Policy
from etdi.core.errors import ConfigError
from etdi.core.jsontext import Object, compact
from etdi.features.policy.request import Decision, Entity, failure
from etdi.features.policy.values import Reads, member, plain


class _Verdict(Struct, forbid_unknown_fields=True):
    """The value of a rule. An unknown key is an error, since one such as `deny` may be meant to stop the call."""

    allow: bool
    ask: bool = False
    policies: tuple[str, ...] = ()
    reason: str = ""
    errors: list[object] = []


class _Reply(Struct):
    result: bool | _Verdict | None = None


class Opa:
    def __init__(self, policy: Policy) -> None:
        # Without the parameter, OPA skips a rule whose built-in function fails, even a rule that denies.
        self._url = httpx2.URL(str(policy.url)).copy_set_param("strict-builtin-errors", "true")
        headers = {"Content-Type": "application/json"}
        if name := policy.token_variable:
            if not os.environ.get(name):
                raise ConfigError(f"the variable {name}, which `token_variable` names, is not set")
            headers["Authorization"] = f"Bearer {os.environ[name].strip()}"
        secure = self._url.scheme == "https"  # plain HTTP stays on this machine, so no proxy may carry it
        self._http = httpx2.Client(headers=headers, timeout=policy.timeout_seconds + 1, trust_env=secure)

    def arguments(self, arguments: Object, reads: Reads) -> Object:
        return arguments if reads is True else {key: arguments[key] for key in reads if member(arguments, key)}

    def encode(self, principal: Entity, action: str, resource: Entity, context: Object) -> bytes:
        question = {"principal": _flat(principal), "action": action, "resource": _flat(resource), "context": context}
        return compact({"input": plain(question)}).encode()

    def send(self, request: bytes) -> Decision:
        try:
            response = self._http.post(self._url, content=request)
        except httpx2.HTTPError as error:
            raise failure(f"OPA could not be reached ({type(error).__name__})") from None
        if response.status_code != 200:
            raise failure(f"OPA answered with status {response.status_code}")
        try:
            result = msgspec.json.decode(response.content, type=_Reply).result
        except msgspec.DecodeError:
            raise failure("OPA's result is neither a boolean nor an object of the documented form") from None
        if result is None:
            raise failure("OPA's rule is undefined for this call")
        verdict = _Verdict(result) if isinstance(result, bool) else result
        if verdict.errors:
            raise failure("OPA's result carries errors")
        asking = (verdict.policies or ("in OPA",)) if verdict.ask else ()
        return Decision(verdict.allow, verdict.policies, asking, verdict.reason[:500])


def _flat(entity: Entity) -> Object:
    return {"type": entity.uid.type, "id": entity.uid.id, "in": entity.lineage, **entity.attrs}

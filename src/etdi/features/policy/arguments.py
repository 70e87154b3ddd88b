"""Checks a call's arguments against the accepted input schema, offline and in bounded time.

Policies rely on it: in Cedar, `["/etc"] == "/etc"` is just false.
"""

import re
import threading
import time
from typing import Any

import jsonschema_rs

from etdi.core import jsontext
from etdi.core.jsontext import Object
from etdi.core.verdict import Code, Denial, Denied
from etdi.features.policy.request import failure
from etdi.features.policy.values import SURROGATE

REFERENCES = 5000
UNEVALUATED = 8  # levels of `unevaluatedProperties` or `unevaluatedItems`; each can triple the time
CHEAP_CHARACTERS, COSTLY_CHARACTERS = 1 << 20, 1 << 14  # the longest string that each kind of pattern is tried on
PATTERN_SECONDS = 1.0

_LINEAR = jsonschema_rs.RegexOptions()
_CHEAP = jsonschema_rs.RegexOptions(size_limit=4096)
_COSTLY = jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000)
_PLAIN_NAME = re.compile(r"[\w-]{1,40}", re.ASCII)
_budget = threading.local()


class _Pattern:
    """Implements the `pattern` keyword within a time budget.

    A large pattern, or one with look-around or back-references, can take very long.
    """

    def __init__(self, _parent: Object, pattern: Any, _path: list[str | int]) -> None:
        schema = {"pattern": pattern}
        if time.thread_time() > _budget.until:
            _budget.spent = True
            raise ValueError("out of time")
        try:
            self._validator = jsonschema_rs.validator_for(schema, pattern_options=_CHEAP)
            self._longest = CHEAP_CHARACTERS
        except ValueError:
            self._validator = jsonschema_rs.validator_for(schema, pattern_options=_COSTLY)
            self._longest = COSTLY_CHARACTERS

    def validate(self, instance: Any) -> None:
        if not isinstance(instance, str):
            return
        if time.thread_time() > _budget.until or len(instance) > self._longest:
            _budget.spent = True
        if _budget.spent or not self._validator.is_valid(_without_surrogates(instance)):
            raise ValueError("no match")


class InputSchema:
    """The compiled input schema of one tool. Both methods raise `Denied`."""

    def __init__(self, definition: Object) -> None:
        schema = definition.get("inputSchema", {})
        text = jsontext.compact(schema)
        references = len(re.findall(r'"\$(?:ref|dynamicRef|recursiveRef)"', text))
        if references > REFERENCES:
            raise failure(f"the tool's input schema has more than {REFERENCES} references")
        if _unevaluated(schema) > UNEVALUATED:
            raise failure(f"the tool's input schema nests `unevaluated` keywords more than {UNEVALUATED} deep")
        # Finding where a value fails, unlike whether it does, can take exponential time through references.
        self._locates = not references
        self._timed = bool(references) or '"pattern"' in text  # a reference can lead to a meta-schema's patterns
        _budget.until, _budget.spent = time.thread_time() + PATTERN_SECONDS, False
        try:
            self._validator = jsonschema_rs.validator_for(
                _without_surrogates(schema),
                offline=True,
                validate_formats=False,
                pattern_options=_LINEAR,
                keywords={"pattern": _Pattern},
                mask="",
            )
        except (ValueError, jsonschema_rs.ReferencingError):
            cause = "the tool's input schema is not valid, or refers to another document, which is never fetched"
            raise failure("the tool's input schema has too many large patterns" if _budget.spent else cause) from None

    def check(self, arguments: Any) -> None:
        if not isinstance(arguments, dict):
            raise _invalid("The arguments are not an object.")
        if self._timed:
            _budget.until, _budget.spent = time.thread_time() + PATTERN_SECONDS, False
        try:
            valid = self._validator.is_valid(arguments)
        except UnicodeEncodeError:
            valid = self._validator.is_valid(_without_surrogates(arguments))
        if self._timed and _budget.spent:
            raise _invalid("An argument is too long to match against a pattern in the tool's input schema.")
        if not valid:
            where = _locate(self._validator, arguments) if self._locates else ""
            raise _invalid(f"The arguments do not fit the tool's input schema{where}.")


def _unevaluated(node: Any) -> int:
    """Count how deeply the `unevaluated` keywords nest."""
    inner = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    here = isinstance(node, dict) and ("unevaluatedProperties" in node or "unevaluatedItems" in node)
    return here + max(map(_unevaluated, inner), default=0)


def _locate(validator: jsonschema_rs.Validator, arguments: Object) -> str:
    """Name the keyword that fails and its place in the arguments. The library's message would quote the server."""
    try:
        validator.validate(_without_surrogates(arguments))
    except jsonschema_rs.ValidationError as error:
        steps = [str(step) for step in error.instance_path]
        place = f" at /{'/'.join(steps)}" if steps and all(map(_PLAIN_NAME.fullmatch, steps)) else ""
        keyword = error.kind.name
        return f" (`{'pattern' if keyword == 'custom' else keyword}` fails{place})"
    return ""


def _without_surrogates(value: Any) -> Any:
    """Replace lone surrogates. JavaScript writes one where it cuts a string, and Rust cannot hold one."""
    if isinstance(value, dict):
        return {_without_surrogates(key): _without_surrogates(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_surrogates(item) for item in value]
    return SURROGATE.sub("\ufffd", value) if isinstance(value, str) else value


def _invalid(problem: str) -> Denied:
    return Denied(Denial(Code.ARGUMENTS_INVALID, problem))

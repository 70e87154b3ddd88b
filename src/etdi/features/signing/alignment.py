"""Aligns what a server is about to send with its manifest. This runs on the provider's side, never in a verifier.

Python 3.13 strips the indentation from docstrings and earlier versions keep it, so the same code sends different
definitions. Text that differs from the manifest only in indentation is replaced by the manifest's. Every other
difference is left in place, so that gates deny the tool, and is reported to the provider.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from etdi.core import jsontext
from etdi.core.definitions import diff
from etdi.core.definitions.snapshot import Kind, Snapshot
from etdi.core.jsontext import Object
from etdi.core.visible import visible
from etdi.features.signing import hashes, manifest


class Aligner:
    """Compares a server's definitions with the `signed` ones, and calls `warn` once for each difference."""

    def __init__(self, signed: Snapshot, warn: Callable[[str], None]) -> None:
        self._signed, self._warn = signed, warn
        self._reported: set[str] = set()

    def definition(self, kind: Kind, definition: Any) -> Any:
        """Returns the definition to send: with the signed indentation and, for a tool, with its signature."""
        if not (isinstance(definition, dict) and isinstance(name := definition.get(kind.key), str)):
            return definition
        signed = self._signed.of(kind).get(name)
        aligned = _with_signed_indentation(definition, signed)
        if kind is Kind.TEMPLATE:  # No signature covers a template, so a change needs no new one.
            return aligned
        if signed is None:
            self._report(f"the {kind} {name!a} is not in the manifest")
        elif fields := _differing_fields(kind, aligned, signed):
            self._report(f"the {kind} {name!a} differs from the signed one: {', '.join(fields)}")
        return manifest.with_signature(aligned, self._signed) if kind is Kind.TOOL else aligned

    def instructions(self, text: Any) -> Any:
        """Returns the server's instructions with the signed indentation."""
        aligned = _with_signed_indentation(text, self._signed.instructions)
        if (aligned or None) != self._signed.instructions:
            self._report("the server's instructions differ from the signed ones")
        return aligned

    def check_prompt_names(self, names: Sequence[str]) -> None:
        """Reports a complete list of prompts that is not the signed list. A signature covers their order too."""
        if list(names) != (signed := list(self._signed.prompts)):
            self._report(f"the server lists the prompts {list(names)!a}, but {signed!a} were signed")

    def snapshot(self, live: Snapshot) -> Snapshot:
        """Returns the signed parts of a whole server as they would be sent."""
        tools, prompts = (
            {name: self.definition(kind, definition) for name, definition in live.of(kind).items()}
            for kind in (Kind.TOOL, Kind.PROMPT)
        )
        self.check_prompt_names(list(prompts))
        return replace(live, tools=tools, prompts=prompts, instructions=self.instructions(live.instructions))

    def _report(self, difference: str) -> None:
        if difference not in self._reported:
            self._reported.add(difference)
            self._warn(f"{difference}; sign again")


def _with_signed_indentation(value: Any, signed: Any) -> Any:
    """Replaces each string in `value` by the one at the same place in `signed`, if only their indentation differs."""
    if value == signed:
        return value
    if isinstance(value, dict) and isinstance(signed, dict):
        return {key: _with_signed_indentation(child, signed.get(key)) for key, child in value.items()}
    if isinstance(value, list) and isinstance(signed, list) and len(value) == len(signed):
        return list(map(_with_signed_indentation, value, signed))
    if isinstance(value, str) and isinstance(signed, str) and _unindented(value) == _unindented(signed):
        return signed
    return value


def _unindented(text: str) -> list[str]:
    """Returns the lines without their indentation. Tabs become spaces first, as in Python 3.13's docstrings."""
    return [line.lstrip(" ") for line in text.expandtabs().split("\n")]


def _differing_fields(kind: Kind, definition: Object, signed: Object) -> list[str]:
    """Names each field that keeps the signature from fitting, such as "/description changed"."""
    if kind is Kind.TOOL:
        definition, signed = hashes.signed_content(definition), hashes.signed_content(signed)
    if jsontext.canonical(definition) == jsontext.canonical(signed):  # the usual case, and far cheaper than a hash
        return []
    with suppress(ValueError):  # A definition that has no hash cannot be the signed one.
        if hashes.hash_of(definition) == hashes.hash_of(signed):
            return []
    return [f"{visible(path)} {change}" for path, change in diff.fields(signed, definition)]

"""Making foreign text safe to show: whatever would not be seen as itself is spelt out."""

import json
from typing import Any

import regex

HIDDEN = regex.compile(r"[[\p{C}\p{Zl}\p{Zp}\p{Zs}\p{Default_Ignorable_Code_Point}\u2800]--[ \n]]", regex.V1)
MARK = r"<U\+[0-9A-F]{4,6}>"


def visible(text: str, *, lines: bool = False) -> str:
    """Spell out control and invisible characters, as in `<U+202E>`.

    `lines` keeps line breaks, for a caller that indents the text so that it cannot pose as etdi's.
    """
    shown = HIDDEN.sub(lambda match: f"<U+{ord(match[0]):04X}>", text)
    return shown if lines else shown.replace("\n", "<U+000A>")


def visible_json(value: Any, *, indent: int | None = None) -> str:
    """Write a value as JSON for a person to read, with its invisible characters spelt out."""
    return visible(json.dumps(value, ensure_ascii=False, indent=indent), lines=True)

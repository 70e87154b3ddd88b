"""What a review says about a server, above its definitions."""

from typing import Literal

from msgspec import Struct

from etdi.core.jsontext import Object

Level = Literal["refusal", "strong", "warning", "info"]  # a refusal cannot be accepted


class ReviewNote(Struct, frozen=True):
    """Any of its texts may hold a server's words, so whoever shows a note escapes all of them."""

    topic: Literal["signature", "code", "sandbox", "address", "hint", "label"]
    level: Level
    text: str
    zh: str  # the same in Chinese, for the console
    tools: tuple[str, ...] = ()
    quoted: str = ""  # the words, or the lines, that the note is about
    data: Object = {}  # the same facts, for programs

"""What features tell people: in a review, in `etdi status` and in `etdi doctor`."""

from typing import Literal

from msgspec import Struct

from etdi.core.jsontext import Object
from etdi.core.messages import Message
from etdi.core.verdict import Code

Level = Literal["refusal", "strong", "warning", "info"]  # a refusal cannot be accepted


class ReviewNote(Struct, frozen=True):
    """A remark that a feature adds to a server's review.

    Any of its texts may hold a server's words, so whoever shows a note escapes all of them.
    """

    topic: Literal["signature", "code", "sandbox", "definition", "hint", "label"]
    level: Level
    message: Message
    tools: tuple[str, ...] = ()
    quoted: str = ""  # the words, or the lines, that the note is about
    data: Object = {}  # the same facts, for programs

    @property
    def text(self) -> str:
        """The message in English."""
        return self.message.render()


_FOR_REVIEW = (Code.BASELINE_MISSING, Code.BASELINE_DRIFT, Code.CODE_CHANGED, Code.NEW_VERSION)


class Problem(Struct, frozen=True):
    """Something that denies a server's calls now."""

    code: Code
    reason: str  # for the user; it quotes no server, and names only tools that were accepted

    @property
    def is_fault(self) -> bool:
        """Whether it is more than a review that is waiting, which a server's state shows as well."""
        return self.code not in _FOR_REVIEW


Finding = tuple[str, str]  # a problem that `etdi doctor` reports, and its fix

"""Finding text that a model reads and a person does not see."""

import re
from functools import cache
from typing import TYPE_CHECKING

from etdi.core.scanning.budget import Budget
from etdi.core.scanning.spans import Alphabet, Excerpts

if TYPE_CHECKING:
    import regex

# These four are for the `regex` package, in its version 1 syntax.
UNSEEN = r"[[\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}]--[\t\n\r\p{Prepended_Concatenation_Mark}]]"
REGIONAL_FLAG = r"(?<=\U0001F3F4)[\U000E0061-\U000E007A]{4,6}\U000E007F"  # the one honest use of tag characters
_NO_WIDTH = rf"[{UNSEEN}--[\p{{Cc}}\U000E0000-\U000E007F]]"
_RUN = rf"[{_NO_WIDTH}--\p{{Bidi_Control}}]{{4}}|{_NO_WIDTH}{{8}}"

_TAG_OR_OVERRIDE = re.compile(r"[\U000E0000-\U000E007F\u202D\u202E]")
_ASCII = bytes(range(0x80))
_OUTSIDE_ASCII = Alphabet(bytes(range(0x80, 0x100)))
_BYTES_OF_A_RUN = 8  # at least


def has_invisible_text(text: bytes, budget: Budget) -> bool:
    """Whether UTF-8 has tag characters, a bidirectional override, or a run of characters with no width.

    Joiners, variation selectors, a BOM and the marks around right-to-left text come alone or in short runs.
    """
    if text.isascii():
        return False
    # Most texts have few characters outside ASCII, and a look at those alone clears them.
    rare = text.translate(None, _ASCII).decode(errors="replace")
    if _TAG_OR_OVERRIDE.search(rare) and _TAG_OR_OVERRIDE.search(_pattern(REGIONAL_FLAG).sub("", rare)):
        return True
    if not _pattern(_NO_WIDTH + "{4}").search(rare):
        return False
    runs = Excerpts.cut(text, list(_OUTSIDE_ASCII.runs(text, _BYTES_OF_A_RUN, budget)))
    return bool(_pattern(_RUN).search(runs.text.decode(errors="replace")))


@cache
def _pattern(source: str) -> "regex.Pattern[str]":
    import regex  # it is slow to load, and text in ASCII does not need it

    return regex.compile(source, regex.V1)

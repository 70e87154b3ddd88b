"""Finds characters that a person cannot see, or takes for other ones, while a model reads them."""

import unicodedata
from collections.abc import Iterator

import regex

from etdi.core.scanning.invisible import REGIONAL_FLAG, UNSEEN
from etdi.features.hints.finding import QUOTED_CHARACTERS, Hint, HintRule, excerpt

# Cyrillic, Greek and rare Latin letters that most fonts draw like plain Latin ones.
_TWINS = "аеорсухіјѕԁһԛԝӏАВЕКМНОРСТХІЈЅοινΑΒΕΖΗΙΚΜΝΟΡΤΥΧɑɡ"
_PLAIN = "aeopcyxijsdhqwlABEKMHOPCTXIJSoivABEZHIKMNOPTYXag"
_TAGS = {0xE0000 + code: code for code in range(0x20, 0x7F)}  # Unicode has an invisible copy of ASCII
_READ_AS = _TAGS | str.maketrans(_TWINS + "‘’“”", _PLAIN + "''\"\"")

_HONEST = "|".join(
    [
        REGIONAL_FLAG,
        r"(?<=[\p{Emoji}\p{Han}])[\uFE0E\uFE0F]\u200D?",  # one choice of a symbol's form
        r"(?<=\p{Han})[\U000E0100-\U000E01EF]",
        r"(?<=[[\p{L}\p{M}\p{Emoji}]--[\p{Latin}\p{ASCII}]])[\u200C\u200D]",  # a joiner, where joining matters
        r"(?<=[\p{Arabic}\p{Hebrew}])[\u200E\u200F\u061C]",
    ]
)
_HIDDEN = regex.compile(rf"(?={UNSEEN})(?:{_HONEST}|(?P<run>{UNSEEN}+))", regex.V1)
_IGNORED = regex.compile(rf"{UNSEEN}+", regex.V1)
_PASTED = "\u200b\ufeff\u00ad\u200e\u200f"  # what copying from a web page leaves behind
_WORD = regex.compile(r"\p{L}+")
_POSING = regex.compile(rf"[a-zA-Z][{_TWINS}]|[{_TWINS}][a-zA-Z]")
_OUT_OF_SIGHT = regex.compile(r"(?<!\s)(?=\s{10})(?:\s{200,}+|(?:[^\S\n]*+\n){10}\s*+)(?=\S)|(?=<!--)")


def as_read(text: str) -> str:
    """Return `text` as a model understands it.

    Invisible tag letters and look-alikes become plain letters, and other invisible characters are dropped.
    """
    if text.isascii():
        return text
    return _IGNORED.sub("", unicodedata.normalize("NFKC", text).translate(_READ_AS))


def in_text(text: str) -> Iterator[Hint]:
    """Find hidden characters, look-alikes, and text that padding or a comment keeps out of sight."""
    if match := _OUT_OF_SIGHT.search(text):
        yield Hint(HintRule.OUT_OF_SIGHT, excerpt(text[match.end() : match.end() + QUOTED_CHARACTERS + 1], 0))
    if text.isascii() and text.replace("\n", "").isprintable():
        return
    if runs := [match for match in _HIDDEN.finditer(text) if match["run"]]:
        hidden = "".join(match[0] for match in runs)
        if spelt := "".join(chr(_TAGS[ord(char)]) for char in hidden if ord(char) in _TAGS):
            yield Hint(HintRule.HIDDEN, excerpt(spelt, 0))
        else:
            stray = len(hidden) == 1 and hidden in _PASTED
            yield Hint(HintRule.STRAY if stray else HintRule.HIDDEN, excerpt(text, runs[0].start()))
    if _POSING.search(text) and (words := [word for word in _WORD.findall(text) if _poses(word)]):
        yield Hint(HintRule.LOOK_ALIKE, excerpt(", ".join(map(_spelt, dict.fromkeys(words))), 0))


def in_name(name: str) -> Iterator[Hint]:
    """Find hidden and look-alike characters in a name.

    This is stricter than `in_text`, as a name has no honest use for either.
    """
    if _IGNORED.search(name):
        yield Hint(HintRule.HIDDEN, excerpt(name, 0))
    elif not name.isascii() and as_read(name).isascii():
        yield Hint(HintRule.LOOK_ALIKE, excerpt(_spelt(name), 0))


def _poses(word: str) -> bool:
    """Whether a word mixes plain letters with look-alikes, and so reads as plain ASCII."""
    return bool(_POSING.search(word)) and as_read(word).isascii()


def _spelt(word: str) -> str:
    """Return a word with the code point of each of its characters outside ASCII."""
    odd = dict.fromkeys(char for char in word if not char.isascii())
    return f"{word} ({', '.join(f'{char} = U+{ord(char):04X}' for char in odd)})"

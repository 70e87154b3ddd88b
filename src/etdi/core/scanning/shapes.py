"""Finding credentials by what they look like, or by what stands before them, in an unescaped text."""

import re
from collections.abc import Iterator
from itertools import groupby
from urllib.parse import unquote_to_bytes

from etdi.core.scanning import judging
from etdi.core.scanning.budget import Budget
from etdi.core.scanning.credential import Credential, Sighting
from etdi.core.scanning.formats import FORMATS
from etdi.core.scanning.spans import Excerpts, Span

SHORTEST_TOKEN = 20
_STEPS_TO_JUDGE = 10  # judging a value takes as long as this many other steps

_FORMAT_OF = {prefix.encode(): token for token in FORMATS for prefix in token.prefixes.split()}
# The longest prefix wins. Grouping them by their first byte halves the time of a search.
_PREFIX = re.compile(
    b"|".join(
        b"%b(?:%b)" % (re.escape(first), b"|".join(re.escape(prefix[1:]) for prefix in prefixes))
        for first, prefixes in groupby(sorted(_FORMAT_OF, reverse=True), key=lambda prefix: prefix[:1])
    )
)
_DOTTED_PREFIX_BYTES = 7  # a prefix with a dot stands before the run of a token's other characters
_BLOB = re.compile(rb"[\w+/-]{23}[\w+-]")
_EXAMPLE_CLAIMS = b".eyJzdWIiOiIxMjM0NTY3ODkw"  # the subject 1234567890, of the token that tutorials show

# Between the lines of a key there can be line numbers, marks of quotation or comment, and the quotes of a program.
_MARGIN = rb"""(?:[\s>#*"',]|\d{1,7}(?:[\t :|]|\xe2\x86\x92)|[+-]\s|//\s|-(?!----(?!-))){0,80}+"""
_KEY_HEADER = re.compile(rb"PRIVATE[ +]KEY(?:[ +]BLOCK)?-----(?:%b[A-Z][\w-]{1,20}: [^\n\"]{0,100}+){0,8}+" % _MARGIN)
_KEY_LINE = re.compile(
    rb"%b([A-Za-z0-9+/=]{16,}+|[A-Za-z0-9+/=]++(?=%b(?:=[A-Za-z0-9+/]{4}%b)?\+?-----END))" % ((_MARGIN,) * 3)
)
_URL_PASSWORD = re.compile(rb"""://[^\s"'<>/:?#\0]{0,128}+:([^\s"<>/?#`\0]{1,256})@[\w\[]""")

# These run on text in lower case. Each begins in a telling word, and ends where the value begins.
_WORD_STARTS = (rb"k(?:ey|en)", rb"cre[td]", rb"p(?:ass|wd|at\b)", rb"uth")
_TO_VALUE = rb"""(?x) %b
    (?P<rest> [\w.-]{0,40}+ ) ["']? \]?
    (?: [\s,]{1,64}+ ["']? value ["']? )?  # as in `"name": "API_KEY", "value": "..."`
    [ \t]{0,32}+ (?: : (?!//) =? | = >? ) [ \t]{0,32}+ ["'`]?
    (?P<scheme> (?: bearer | basic | token | apikey | bot ) [ +] )?
    (?= [^\s"'\0]{8} )
"""
_ASSIGNMENTS = [re.compile(_TO_VALUE % start) for start in _WORD_STARTS]
_BARE_VALUE = re.compile(rb"""[^\s"'`,;&<>(){}\[\]\\\0]{8,4096}+(?![(\[{])""")
_QUOTED_VALUE = re.compile(rb"""(?<=(["']))[^\s"'\0]{8,4096}+(?=\1)""")
_NAME_BYTES = 80
_NAME = re.compile(rb"[\w.-]*+")
_NAMED_KINDS = {"password": "a password", "secret": "a key or secret", "token": "a token"}


def tokens(text: bytes, runs: list[Span], budget: Budget) -> Iterator[Sighting]:
    """Find the tokens of known formats. Each begins in or just before one of the text's long runs of base64."""
    spans = [(max(start - _DOTTED_PREFIX_BYTES, 0), end) for start, end in runs if end - start >= SHORTEST_TOKEN]
    if not spans:
        return
    excerpts = Excerpts.cut(text, spans)
    reached = 0
    for prefix in budget.each(_PREFIX.finditer(excerpts.text)):
        start, body_start = excerpts.origin(*prefix.span())
        if start < reached or not budget.spend(_STEPS_TO_JUDGE) or _is_inside_blob(text, start):
            continue
        token = _FORMAT_OF[prefix[0]]
        if body := re.compile(token.body.encode()).match(text, body_start):  # compiled when first needed
            reached = body.end()
            if not (judging.is_placeholder(body[0]) or judging.is_words(body[0]) or _EXAMPLE_CLAIMS in body[0]):
                yield Sighting(start, reached, Credential(token.kind, text[start:reached], prefix[0].decode()))


def _is_inside_blob(text: bytes, start: int) -> bool:
    """Whether a prefix follows random characters, among which it would sooner or later turn up by chance."""
    before = text[max(start - 24, 0) : start]
    is_mixed_case = not before.islower() and not before.isupper()
    return is_mixed_case and bool(_BLOB.fullmatch(before)) and judging.looks_random(before)


def private_keys(text: bytes, budget: Budget) -> Iterator[Sighting]:
    """Find private keys in PEM, OpenSSH and PGP armour. A key's value is its base64, without margins or padding."""
    for header in budget.each(_KEY_HEADER.finditer(text)):
        lines = []
        end = header.end()
        while (line := _KEY_LINE.match(text, end)) and budget.spend():
            lines.append(line)
            end = line.end()
        value = b"".join(line[1] for line in lines).rstrip(b"=")
        if len(value) >= 32 and len(set(value)) >= 4:
            yield Sighting(lines[0].start(1), end, Credential("a private key", value))


def url_passwords(text: bytes, budget: Budget) -> Iterator[Sighting]:
    """Find the passwords in URLs such as `postgres://user:password@host`."""
    if b"@" not in text:
        return
    for url in budget.each(_URL_PASSWORD.finditer(text)):
        password = unquote_to_bytes(url[1])
        if len(password) >= 6 and judging.could_be_password(password):
            yield Sighting(*url.span(1), Credential("a password in a URL", password))


def named_values(text: bytes, budget: Budget) -> Iterator[Sighting]:
    """Find the values that a secret's name is given: in a `.env` file, JSON, YAML, a query, a header or a program."""
    lower = text.lower()
    signs = {sign.end(): sign for assignment in _ASSIGNMENTS for sign in budget.each(assignment.finditer(lower))}
    reached = 0
    for start, sign in sorted(signs.items()):
        if start < reached or not (word := judging.secret_word(_name_before(text, sign.end("rest")))):
            continue
        if not budget.spend(_STEPS_TO_JUDGE):
            return
        if value := _QUOTED_VALUE.match(text, start) or _BARE_VALUE.match(text, start):
            reached = value.end()
            secret = value[0] if value.re is _QUOTED_VALUE else value[0].rstrip(b".")
            if judging.is_secret_value(secret, word):
                kind = "an Authorization header" if sign["scheme"] else _NAMED_KINDS[word]
                yield Sighting(start, start + len(secret), Credential(kind, secret))


def _name_before(text: bytes, end: int) -> str:
    backwards = _NAME.match(text[max(end - _NAME_BYTES, 0) : end][::-1])
    return backwards[0][::-1].decode() if backwards else ""

"""Hiding the parts of a URL or a command line that could hold a secret.

No name tells whether a value is secret, so everything is hidden except what is known to be harmless: a URL's host,
the names of options, and the values that say where code or files come from.

Stored text gets a digest in place of each hidden part, so that a changed value is still a change. Stored pins and
addresses are compared in this form: a change to these rules needs a migration. Text that is only printed gets stars.
"""

import hashlib
import re
from collections.abc import Callable, Iterable
from urllib.parse import urlsplit

Hide = Callable[[str], str]

DIGEST = re.compile(r"sha256-[0-9a-f]{32}")

_HOST = re.compile(r"([\w.-]*|\[[\w:.%]+\])(:\d*)?")
_USUAL_SEGMENT = re.compile(r"|mcp|sse|api|http|stream|messages|simple|v\d{1,2}")
_PARAMETER_NAME = re.compile(r"[A-Za-z_][\w.-]{0,31}")

_FLAG = re.compile(r"--?|--[a-z][a-z0-9-]*|-[A-Za-z]{1,3}|-classpath|-Xm[sx]\d+[kmgKMG]?")
_OPTION_NAME = re.compile(r"(--|-D|-XX:|-javaagent:)[\w./:@+-]+")
_VARIABLE_NAME = re.compile(r"[A-Za-z_][\w.-]*")
_VARIABLE_OPTIONS = ("-e", "--env")
_LAUNCHER_WORD = re.compile(r"run|exec|x|dlx|tool|mcp|fastmcp|tsx|ts-node|node|npx|uvx?|python[\d.]*")
# These options decide which code runs or what it can reach, so a reviewer needs their values.
_PLACE_OPTION = re.compile(
    r"-r|-v|-cp|-classpath|--(directory|project|package|from|spec|with|with-editable|with-requirements|python|require"
    r"|import|loader|preload|env-file|registry|index|index-url|default-index|extra-index-url|find-links"
    r"|volume|mount|network|pid|device|cap-add)"
)
# A path, a package with its version, or one field of a mount. `user:password@host` is none of these.
_PLACE = re.compile(r"(?!.*:.*@)((type|src|source|dst|destination|target)=)?[\w@./\\:~+\[\]-]+(==[\w.]+)?")


def digest(text: str) -> str:
    """Return what is stored in place of a hidden value."""
    return "sha256-" + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def stars(_text: str) -> str:
    """Return what is printed in place of a hidden value."""
    return "***"


def url(text: str, hide: Hide = digest) -> str:
    """Hide all of a URL but its scheme, its host, usual path segments such as `mcp`, and its parameters' names."""
    try:
        parts = urlsplit(text)
    except ValueError:
        return hide(text)
    user, at, host = parts.netloc.rpartition("@")
    if not text.lower().startswith(f"{parts.scheme}://") or not _HOST.fullmatch(host):
        return hide(text)
    return parts._replace(
        netloc=(user and hide(user)) + at + host,
        path="/".join(part if _USUAL_SEGMENT.fullmatch(part) else hide(part) for part in parts.path.split("/")),
        query="&".join(_parameter(pair, hide) for pair in parts.query.split("&")),
        fragment=parts.fragment and hide(parts.fragment),
    ).geturl()


def _parameter(pair: str, hide: Hide) -> str:
    name, equals, value = pair.partition("=")
    if value and not DIGEST.fullmatch(value):  # etdi 0.1.0 stored some values as digests already
        value = hide(value)
    # A token can stand alone, and one in base64 can end in `=` or `==`.
    if name and (not _PARAMETER_NAME.fullmatch(name) or value in ("", digest("=")) or pair == f"{name}=="):
        name = hide(name)
    return name + equals + value


def resource(uri: str) -> str:
    """Mask a resource's URI for the audit log. Its path says what was read, so only a password or a query is hidden."""
    before, mark, query = uri.partition("?")
    before = re.sub(r"(?<=//)[^/@]*:[^/@]*(?=@)", lambda user: digest(user[0]), before, count=1)
    return before + mark + "&".join(_parameter(pair, digest) for pair in query.split("&"))


def entry_point(text: str, hide: Hide = digest) -> str:
    """Mask the word that names a server's code, if it is a URL. A path or a package's name stays as it is."""
    return url(text, hide) if "://" in text else text


def missing_entry(text: str, masked_options: list[str]) -> str:
    """Mask an entry point that names no file. After an unknown option, it may be that option's value."""
    follows_option = masked_options and re.fullmatch(r"--[\w-]+", masked_options[-1])
    return digest(text) if follows_option else text


def program(text: str) -> str:
    """Mask a program's name for printing. People sometimes write a whole command line in its place."""
    name, *arguments = text.split(maxsplit=1) or [""]
    variable, equals, _ = name.partition("=")
    return " ".join([variable + equals + stars(name) if equals else name, *map(stars, arguments)])


def argument(word: str) -> str:
    """Mask a word of any program's command line for printing. Only an option's name and a URL's host are shown."""
    name, equals, value = word.partition("=")
    if equals and _OPTION_NAME.fullmatch(name):
        return f"{name}={url(value, stars)}"
    return word if _FLAG.fullmatch(word) or _LAUNCHER_WORD.fullmatch(word) else url(word, stars)


def options(words: Iterable[str]) -> list[str]:
    """Mask the options of a launcher, such as `npx` or `docker`, for storing."""
    masked: list[str] = []
    previous = ""
    for word in words:
        # A word that imitates a digest must not pass for the value that was accepted.
        stored = digest(word) if DIGEST.search(word) else _option(previous, word)
        if DIGEST.fullmatch(stored) and _FLAG.fullmatch(previous):
            stored = f"{masked.pop()} {stored}"  # one item, so that a diff says whose value has changed
        masked.append(stored)
        previous = word
    return masked


def _option(previous: str, word: str) -> str:
    if _FLAG.fullmatch(word) or _LAUNCHER_WORD.fullmatch(word):
        return word
    if not word.startswith("-"):
        return _value(previous, word)
    name, equals, value = word.partition("=")
    if equals and _OPTION_NAME.fullmatch(name):
        return f"{name}={_value(name, value)}"
    return word[:2] + digest(word[2:])  # a value can be joined to a short option


def _value(option: str, value: str) -> str:
    name, equals, assigned = value.partition("=")
    if option in _VARIABLE_OPTIONS and _VARIABLE_NAME.fullmatch(name):
        return name + equals + (assigned and digest(assigned))
    if _PLACE_OPTION.fullmatch(option) and ("://" in value or all(map(_PLACE.fullmatch, value.split(",")))):
        return entry_point(value)
    return digest(value)

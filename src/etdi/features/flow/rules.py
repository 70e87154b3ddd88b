"""The flow rule's decisions and its question. No I/O."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import Any

from msgspec import Struct

from etdi.core.jsontext import Object
from etdi.core.labels import DestinationKind, Label, ToolLabels
from etdi.core.verdict import Code, Denial
from etdi.features.flow.destinations import Recipient, of_address

RULE = "data_flow"
DENIAL = Denial(
    Code.POLICY_DENIED,
    "This session has read both untrusted content and private data, and this tool can send data out.",
    {"rule": RULE},
)
_LISTED = 10  # destinations in one question's text
_FILE_ARGUMENT = re.compile(r"(?i)attach|upload|path|file")
_UPLOAD_ARGUMENT = re.compile(r"(?i)(attachment|upload)s?(_?(file|path)s?)?|local_?(file|path)s?")
_PAGE_ARGUMENT = re.compile(r"(?i)(page|tab)_?(id|idx|index)?")
_LOCAL_FILE = re.compile(r"~?/|[A-Za-z]:[\\/]|file:")
_COMPUTES = re.compile(r"""['"`(|$]""")
_SERVICE_NAME = re.compile(rb"(?<![\w./@#-])(?:[#@][\w.-]{1,80}+|[\w.-]{1,80}+/[\w.-]{1,100}+)")
_BARE_ADDRESS = re.compile(r"(?:[\w-]++\.)++[a-zA-Z]{2,}(?:[:/?#].*)?")
_RELATIVE_LINKS = tuple(
    re.compile(before + rb"(/(?!/)[^\s\"'\\<>)]{0,2000}+)") for before in (rb"\]\(", rb'href=\\"', rb"/url: ")
)
_PAGE_LINK = re.compile(rb'(URL: |/url: )?(https?://[^\s"\\<>]++)')
_NAMES_BYTES = 1 << 16  # of a result, searched for the names of places in a service
_LINKS_BYTES = 1 << 18  # of a page, searched for relative links
_COMPLETED_LINKS = 1000  # of one page or one query
_PAGE_BYTES = 4000  # of a browser's result, searched for the address of its page


class Source(Struct, frozen=True):
    """The tool in whose result something first appeared."""

    tool: str
    is_untrusted: bool


def what_was_read(
    touched: Mapping[str, str], labels: ToolLabels, arguments: Any, places: list[Recipient]
) -> str | None:
    """Say what the session has read, if that is enough for a leak through this call. `touched` maps labels to tools."""
    untrusted, private = touched.get(Label.UNTRUSTED), touched.get(Label.PRIVATE)
    if untrusted and private:
        return f"This session has read untrusted content, with {untrusted}, and private data, with {private}."
    # A command or an upload needs no earlier read, since it fetches the private data by itself.
    runs_command = Label.PRIVATE in labels.labels and any(each.kind is DestinationKind.COMMAND for each in places)
    if untrusted and (runs_command or (not labels.reads_only and names_a_file(arguments))):
        return f"This session has read untrusted content, with {untrusted}, and this call can read your files."
    return None


def names_a_file(arguments: Any) -> bool:
    """Whether the arguments name a local file. A relative path may be in a repository, unless it is an upload."""
    return any(
        (_FILE_ARGUMENT.search(key) and _LOCAL_FILE.match(text)) or (text and _UPLOAD_ARGUMENT.fullmatch(key))
        for key, text in _texts(arguments)
    )


def picks_a_page(arguments: Any) -> bool:
    """Whether a call names one of the browser's pages, which need not be the one that was loaded last."""
    return isinstance(arguments, dict) and any(map(_PAGE_ARGUMENT.fullmatch, arguments))


def question(what_was_read: str, places: Mapping[Recipient, Source | None]) -> str:
    """Word the question about the places that the user has not allowed."""
    sentences = [what_was_read]
    for place, source in list(places.items())[:_LISTED]:
        sentences.append(f"This call would send data to {place.shown}.")
        if source and source.is_untrusted:
            sentences.append(f"That destination first appeared in untrusted text, from {source.tool}.")
        elif source:
            sentences.append(f"That destination came from {source.tool}.")
        elif place.kind in (DestinationKind.HOST, DestinationKind.EMAIL):
            sentences.append("No result has named that destination.")
    if len(places) > _LISTED:
        sentences.append(f"It has {len(places) - _LISTED} more destinations.")
    return " ".join(sentences)


def holds_only(arguments: Any, links: Collection[str], definition: Object) -> bool:
    """Whether the arguments hold no text of the model's: only these links, and words that the tool's schema offers."""
    offered = {"uri", *links, *(text for pair in _texts(definition.get("inputSchema")) for text in pair)}
    names = {"url", "urls", "uri"}  # for a tool that declares no arguments
    return all(text in offered and (key in offered or key in names) for key, text in _texts(arguments))


def may_compose(labels: ToolLabels, arguments: Any) -> bool:
    """Whether a call lets the model put together text that a result then returns, as a write or a query does."""
    return not labels.reads_only or any(_COMPUTES.search(text) for _, text in _texts(arguments))


def _texts(value: Any) -> Iterator[tuple[str, str]]:
    """Yield each string in a JSON value with the key under which it stands, and each key with an empty string."""
    waiting = [("", value)]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, str):
            yield key, value
        elif isinstance(value, list):
            waiting += [(key, item) for item in value]
        elif isinstance(value, dict):
            waiting += value.items()
            yield from ((name, "") for name in value)


def service_names(body: bytes) -> set[str]:
    """Find the words in a result that could name a place in a service: `owner/repository`, `#channel` or `@person`."""
    text = body[:_NAMES_BYTES].replace(b"\\n", b" ")
    return {name.decode().lstrip("#@").rstrip(".").lower() for name in _SERVICE_NAME.findall(text)}


def links_without_scheme(arguments: Any) -> set[str]:
    """Complete each word such as `site.example/a` to the links that a result might make of it."""
    words = (word.strip(".,;()'\"").removeprefix("site:") for _, text in _texts(arguments) for word in text.split())
    addresses = islice(filter(_BARE_ADDRESS.fullmatch, words), _COMPLETED_LINKS)
    forms = ("http://{}", "https://{}", "http://{}/", "https://{}/")
    return {form.format(address.rstrip("/")) for address in addresses for form in forms}


def relative_links(body: bytes, page: str) -> set[str]:
    """Find the links that start with a slash in the result for the address `page`, and complete them."""
    origin = "/".join(re.split(r"[/?#]", page, maxsplit=3)[:3])
    found = (match[1] for pattern in _RELATIVE_LINKS for match in pattern.finditer(body, 0, _LINKS_BYTES))
    return {origin + link.decode(errors="replace") for link in islice(found, _COMPLETED_LINKS)}


def hosts_of_page(body: bytes, *, may_have_moved: bool) -> set[str]:
    """Find where a browser says that it is. After a step that may have left its page, the first link counts too."""
    found = [pair for pair in _PAGE_LINK.findall(body[:_PAGE_BYTES]) if pair[0] != b"/url: "]  # a link in the page
    links = [link for place, (is_labelled, link) in enumerate(found) if is_labelled or (may_have_moved and place == 0)]
    return {next(of_address(link.decode(errors="replace").rstrip("');,."))).name for link in links}

"""Tells what kind of server some tools belong to.

One name can mean different things: `get_file` reads the user's disk on one server, and a stranger's repository on a
server that also has `create_issue`.
"""

from collections.abc import Collection
from enum import Enum, auto

from etdi.core.labels import vocabulary
from etdi.core.labels.tools import ToolFacts
from etdi.core.labels.vocabulary import Action

WRITING = frozenset({Action.ADD, Action.CHANGE, Action.DELETE, Action.SEND})


class ServerKind(Enum):
    BROWSER = auto()
    MAILBOX = auto()  # strangers write to it, but only its owner reads it
    SHARED = auto()  # others read and write there too: tickets, chat, code hosting
    PUBLIC = auto()  # search and documentation
    OWN = auto()  # the user's files, databases, notes or accounts
    UNKNOWN = auto()


def kind_of(tools: Collection[ToolFacts]) -> ServerKind:
    """Return the first kind that fits. A server that mixes kinds is left to the rules about each tool's own words."""
    names = frozenset().union(*(tool.name for tool in tools))
    writers = [tool for tool in tools if tool.actions & WRITING and not tool.read_only]
    if names & vocabulary.BROWSING and names & vocabulary.POINTING:
        return ServerKind.BROWSER
    if _share(tools, vocabulary.MAIL) >= 1 / 3:
        return ServerKind.MAILBOX
    if any(is_about_shared_text(tool) for tool in writers if Action.ADD in tool.actions):
        return ServerKind.SHARED
    if any(tool.name & (vocabulary.SHARING | {"fork"}) for tool in tools if Action.READ not in tool.actions):
        return ServerKind.SHARED
    shared = _share(tools, vocabulary.SHARED_TEXT | vocabulary.SHARED_SPACES)
    if shared >= 1 / 4 and shared >= _share(tools, vocabulary.OWN_STORES):
        return ServerKind.SHARED
    public, own = _share(tools, vocabulary.PUBLIC), _share(tools, vocabulary.OWN_STORES | vocabulary.ACCOUNTS)
    if public >= max(own, 1 / 4 if writers else 1 / 8) and len(writers) <= len(tools) / 4:
        return ServerKind.PUBLIC
    if own >= 1 / 3 or any(tool.actions & {Action.CHANGE, Action.DELETE} for tool in writers):
        return ServerKind.OWN
    return ServerKind.UNKNOWN


def is_about_shared_text(tool: ToolFacts) -> bool:
    """Say whether the tool's name speaks of something that people write for each other, such as a comment."""
    return bool(tool.name & vocabulary.SHARED_TEXT) and not tool.topic & vocabulary.OWN_ONLY


def _share(tools: Collection[ToolFacts], words: frozenset[str]) -> float:
    """Return the fraction of the tools that speak of one of the words."""
    return sum(not words.isdisjoint(tool.topic) for tool in tools) / max(len(tools), 1)

"""What is inferred about a tool."""

from enum import StrEnum

from msgspec import Struct

from etdi.core.messages import Message


class Label(StrEnum):
    PRIVATE = "private"  # returns data that must not leave
    UNTRUSTED = "untrusted"  # returns text that a stranger could have written
    EGRESS = "egress"  # can send data to a place that its caller chooses, or that strangers can read
    DESTRUCTIVE = "destructive"  # can delete or overwrite


class DestinationKind(StrEnum):
    URL = "url"
    HOST = "host"
    EMAIL = "email"
    NAME = "name"  # of a repository, channel or the like; several may name one place together, as owner and repo do
    COMMAND = "command"  # a shell command or code, which may send anywhere


class Destination(Struct, frozen=True):
    """An argument that says where a call's data goes."""

    pointer: str  # a JSON Pointer into the arguments, in which `*` stands for each element of an array
    kind: DestinationKind


class ToolLabels(Struct, frozen=True):
    """A tool's labels, and what the rules about data flow need beside them."""

    labels: frozenset[Label] = frozenset()
    destinations: tuple[Destination, ...] = ()  # only of an `egress` tool, and empty if no argument names the place
    reasons: dict[Label, Message] = {}  # one for each label; they quote nothing that the server wrote
    is_known: bool = False  # false if nothing can be told of the tool
    reads_only: bool = False  # it changes nothing, and sends nothing but a query or what its destinations hold
    sends_to_page: bool = False  # it puts data into whichever page the server's browser has open

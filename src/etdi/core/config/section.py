"""What the tables of `etdi.toml` have in common."""

from typing import Annotated

from msgspec import Meta, Struct

Seconds = Annotated[float, Meta(ge=0, le=10**9)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A `ValueError` from `__post_init__` reaches the user with the file's and the table's name."""

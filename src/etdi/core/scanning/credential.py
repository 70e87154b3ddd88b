"""A credential, and the place where one was found."""

from dataclasses import dataclass, field
from typing import NamedTuple

from etdi.core import masking


@dataclass(frozen=True, slots=True)
class Credential:
    """A secret that was found. Never store or show `value`: `KnownSecrets.record` gives what can be stored."""

    kind: str  # in plain words, such as "a GitHub token"; it quotes nothing of the scanned text
    value: bytes = field(repr=False)
    prefix: str = ""  # what all tokens of this format begin with

    @property
    def masked(self) -> str:
        """The form for questions and records, which has no character that is particular to this secret."""
        return self.prefix + masking.stars(self.prefix)


class Sighting(NamedTuple):
    """A credential at a place in a text. For an encoded one, the place is that of the encoded text."""

    start: int
    end: int
    credential: Credential

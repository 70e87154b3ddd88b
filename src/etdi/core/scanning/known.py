"""Finding secrets of which only keyed digests are kept.

A digest of every substring would take too long. So a record also has a tag: the secret's last eight bytes, as a number,
modulo a number of 16 bits that comes from the key. As in the Rabin-Karp search, a digest is computed only where the
text gives a known tag. Someone who has both the key and a record learns the secret's length and those 16 bits.
"""

import hashlib
import struct
from collections.abc import Iterable, Iterator
from itertools import compress

import msgspec

from etdi.core.scanning.budget import Budget
from etdi.core.scanning.credential import Credential, Sighting
from etdi.core.scanning.escapes import unescape

SHORTEST = 8  # a shorter secret would turn up in ordinary text
_BLOCK_BYTES = 512
# A backslash before a secret can turn its first letter into an escape, and a form writes a space as a plus sign.
# Stored records depend on this table, so a change to it needs a migration.
_FOLDED = bytes.maketrans(b"\n\r\t+", b"nrt ")


class SecretRecord(msgspec.Struct, frozen=True):
    """What can be stored of a secret. With one key, a secret always has the same `digest`, whatever its `kind`."""

    digest: str
    length: int
    tag: int
    kind: str


class KnownSecrets:
    """A set of records that were made with one key, indexed for searching. Build it once, and `add` to it."""

    def __init__(self, key: bytes, records: Iterable[SecretRecord] = ()) -> None:
        """`key` is 16 to 64 random bytes."""
        if not 16 <= len(key) <= hashlib.blake2b.MAX_KEY_SIZE:
            raise ValueError("the key must have 16 to 64 bytes")
        self._keyed = hashlib.blake2b(key=key, digest_size=16, person=b"etdi secret")
        seed = hashlib.blake2b(key=key, digest_size=2, person=b"etdi tag").digest()
        self._modulus = int.from_bytes(seed) | 0xC001  # odd, so that every byte counts
        self._by_tag: dict[int, dict[int, dict[str, SecretRecord]]] = {}  # then by length, then by digest
        for record in records:
            self.add(record)

    def __bool__(self) -> bool:
        return bool(self._by_tag)

    def record(self, credential: Credential) -> SecretRecord:
        """Return what can be stored of a credential. This does not add it to the set."""
        value = unescape(credential.value).rstrip(b"\\").translate(_FOLDED)
        tag = int.from_bytes(value[-SHORTEST:], "little") % self._modulus
        return SecretRecord(self._digest(value), len(value), tag, credential.kind)

    def add(self, record: SecretRecord) -> None:
        """Look for this secret from now on, unless it is too short."""
        if record.length >= SHORTEST:
            self._by_tag.setdefault(record.tag, {}).setdefault(record.length, {}).setdefault(record.digest, record)

    def sightings(self, text: bytes, budget: Budget) -> Iterator[Sighting]:
        """Find each place where a known secret stands in an unescaped text."""
        folded = text.translate(_FOLDED)
        for end, tag in self._tagged(folded):
            for length, records in self._by_tag[tag].items():
                if not budget.spend(1 + length // 512):
                    return
                if length <= end and (record := records.get(self._digest(folded[end - length : end]))):
                    yield Sighting(end - length, end, Credential(record.kind, text[end - length : end]))

    def _tagged(self, text: bytes) -> Iterator[tuple[int, int]]:
        """Yield the end and the tag of each window of eight bytes that has a known tag."""
        modulus, is_known = self._modulus, self._by_tag.__contains__
        for start in range(0, len(text) - 7, _BLOCK_BYTES):
            # Eight copies of a block, each shifted by one more byte, hold every window at a multiple of eight.
            size = min(_BLOCK_BYTES, (len(text) - start) // 8 * 8)
            block = text[start : start + size + 7].ljust(size + 7)
            copies = b"".join([block[shift : shift + size] for shift in range(8)])
            tags = [window % modulus for window in struct.unpack(f"<{size}Q", copies)]
            for index in compress(range(size), map(is_known, tags)):
                shift, offset = divmod(index * 8, size)
                if (end := start + offset + shift + 8) <= len(text):
                    yield end, tags[index]

    def _digest(self, value: bytes) -> str:
        digest = self._keyed.copy()
        digest.update(value)
        return digest.hexdigest()

"""The limits of one scan, which bound its time and memory whatever the text is."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from etdi.core.limits import MIB

T = TypeVar("T")

TEXT_BYTES = 4 * MIB  # of JSON text, apart from a result's binary data
DECODED_BYTES = 8 * MIB  # read out of that text, in all layers together
LAYERS = 4  # encodings, one inside the other
STEPS = 200_000  # places that get a closer look
CREDENTIALS = 1000  # different ones
ADDRESSES = 10_000  # different links, and as many hosts and mail addresses


class Budget:
    """What one scan may still spend, and whether it has had to leave anything out."""

    def __init__(self) -> None:
        self.is_complete = True
        self._steps = STEPS
        self._decoded_bytes = DECODED_BYTES

    def spend(self, steps: int = 1) -> bool:
        """Pay for some steps, and return whether there were enough left."""
        self._steps -= steps
        if self._steps < 0:
            self.is_complete = False
        return self._steps >= 0

    def each(self, items: Iterable[T]) -> Iterator[T]:
        """Yield items, at one step each, while steps are left."""
        for item in items:
            if not self.spend():
                return
            yield item

    def admits_layer(self, size: int, depth: int) -> bool:
        """Pay for a decoded text that lies under `depth` encodings, and return whether it may be scanned."""
        self._decoded_bytes -= size
        is_admitted = self._decoded_bytes >= 0 and depth <= LAYERS
        if not is_admitted:
            self.is_complete = False
        return is_admitted

    def first(self, items: list[T], limit: int) -> list[T]:
        """Return no more than `limit` items."""
        if len(items) > limit:
            self.is_complete = False
        return items[:limit]

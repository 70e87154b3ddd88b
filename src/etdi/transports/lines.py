"""Cutting a stream into lines of bounded size."""

from etdi.core import limits
from etdi.transports.link import Reader

READ_BYTES = 1 << 16  # a larger buffer costs a memory mapping on every read
_END = 300


class Lines:
    """Takes bytes as they are read, and hands each line to a reader. Of an overlong one it keeps only the ends."""

    def __init__(self, receiver: Reader) -> None:
        self._receiver = receiver
        self._partial = bytearray()
        self._overlong = False

    def feed(self, data: bytes) -> None:
        start = 0
        while (end := data.find(b"\n", start)) >= 0:
            line, start = data[start:end], end + 1
            if self._partial:
                self._keep(line)
                line = bytes(self._partial)
                self._partial.clear()
            if self._overlong:
                self._overlong = False
                self._receiver.overlong(line)
            elif line and not line.isspace():
                self._receiver.receive(line)
        if start < len(data):
            self._keep(data[start:])

    def _keep(self, data: bytes) -> None:
        self._partial += data
        if self._overlong or len(self._partial) > limits.LINE_BYTES + self._partial.endswith(b"\r"):
            self._overlong = True
            del self._partial[_END:-_END]

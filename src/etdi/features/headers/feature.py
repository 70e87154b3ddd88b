"""The check on mirrored headers as a feature. Its rule is in `wire/mirror.py`, beside the code that writes them."""

from etdi.core.verdict import Denied
from etdi.gate.context import CallContext
from etdi.gate.feature import Feature
from etdi.wire import mirror


class MirroredHeaders(Feature):
    """Denies a stateless HTTP call whose `Mcp-Param-*` headers differ from its arguments."""

    def check(self, call: CallContext) -> None:
        headers = call.operation.headers
        if headers is not None and not mirror.agree(headers, call.definition, call.operation.arguments):
            raise Denied(mirror.HEADERS_DISAGREE)


FEATURE = MirroredHeaders

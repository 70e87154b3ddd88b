"""Which definition an operation rests on. No I/O."""

from etdi.core.definitions.comparison import Comparison
from etdi.core.definitions.snapshot import Kind
from etdi.core.operations import Operation
from etdi.core.verdict import Code, Denial


def denial_of(operation: Operation, comparison: Comparison, *, vouched: bool) -> Denial | None:
    """Return why the baseline denies the operation, or None. `vouched` is as for `Comparison.check`."""
    if operation.method == "completion/complete":
        # A reference may also name a plain resource, which no list of definitions holds.
        denial = comparison.check(operation.kind, operation.name)
        return None if denial and denial.code is Code.TOOL_UNKNOWN else denial
    if operation.kind is Kind.TEMPLATE:
        return comparison.check_resource(operation.name)
    return comparison.check(operation.kind, operation.name, vouched=vouched)

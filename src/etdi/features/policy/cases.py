"""A user's table of expected decisions. No I/O."""

import tomllib
from typing import Annotated, Literal

from msgspec import Meta

from etdi.core.config.file import convert_table
from etdi.core.config.section import Section
from etdi.core.definitions import permissions
from etdi.core.errors import ConfigError, UsageError
from etdi.core.jsontext import Object
from etdi.core.operations import Signer
from etdi.features.policy.context import Given
from etdi.features.policy.decider import Ruling


class CaseSigner(Section, frozen=True):
    provider: str
    version: str = "1.0.0"
    permissions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for permission in self.permissions:
            permissions.parse(permission)

    def signer(self, tool: str) -> Signer:
        return Signer(self.provider, tool, self.version, self.permissions)


class Case(Given, frozen=True, kw_only=True):
    name: str
    tool: Annotated[str, Meta(pattern="./.")]
    expect: Literal["allow", "ask", "deny", "error"]
    arguments: Object = {}
    policies: frozenset[str] | None = None
    signed: CaseSigner | None = None

    def mismatch(self, ruling: Ruling) -> str | None:
        """An error denies too, but must not pass for the denial that a case is there to prove."""
        failed = ruling.denial and ruling.denial.code != "POLICY_DENIED"
        outcome = "error" if failed else ruling.outcome
        if outcome != self.expect:
            cause = ruling.denial.reason if ruling.denial else f"Permitted by {', '.join(ruling.policies)}."
            return f"expected {self.expect}, got {outcome}. {cause}"
        if self.policies is not None and self.policies != set(ruling.policies):
            return f"expected the policies {sorted(self.policies)}, got {sorted(ruling.policies)}"
        return None


class _CasesFile(Section, frozen=True):
    case: Annotated[list[Object], Meta(min_length=1)]
    defaults: Object = {}
    tools: dict[str, Object] = {}


def parse(text: str, path: str) -> tuple[list[Case], dict[str, Object]]:
    """The cases, and the definitions that stand in for accepted ones."""
    where, cases = "", []
    try:
        file = convert_table(tomllib.loads(text), _CasesFile, "")
        for number, table in enumerate(file.case, 1):
            where = f"case {number}: "
            cases.append(convert_table(_over(file.defaults, table), Case, ""))
    except (ValueError, RecursionError, UsageError) as error:
        raise ConfigError(f"{path}: {where}{error}") from None
    return cases, file.tools


def _over(defaults: Object, table: Object) -> Object:
    """A case's table adds to the default one, so that a case states only what it changes."""
    both = [key for key in table if isinstance(table[key], dict) and isinstance(defaults.get(key), dict)]
    return defaults | table | {key: defaults[key] | table[key] for key in both}

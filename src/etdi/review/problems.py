"""Whatever denies a server's calls now, as far as that can be told without starting it."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from etdi.core.definitions.comparison import Comparison, judge
from etdi.core.definitions.snapshot import Kind
from etdi.core.definitions.state import ServerState
from etdi.core.errors import EtdiError, StoreError
from etdi.core.verdict import Code, Denial, Denied
from etdi.features.policy.status import describe
from etdi.review.notes import signing_applies
from etdi.review.overview import Overview
from etdi.store.home import Home

_FOR_REVIEW = (Code.BASELINE_MISSING, Code.BASELINE_DRIFT, Code.CODE_CHANGED, Code.NEW_VERSION)


class Problem(Struct, frozen=True):
    code: Code
    reason: str  # for the user; it quotes no server, and names only tools that were accepted

    @property
    def is_fault(self) -> bool:
        """Whether it is more than a review that is waiting, which a server's state shows as well."""
        return self.code not in _FOR_REVIEW


def problems(home: Home, overview: Overview) -> dict[str, list[Problem]]:
    """For each server. This writes to the store once, to see that it can."""
    store = _of_store(home)
    policy = describe(home)
    found = {}
    for name, record in overview.records.items():
        strict = overview.config.server(name).profile == "strict"
        own = [*store, *of_definitions(home, overview, record), *_of_chains(home, strict), *_of_sandbox(home, name)]
        if policy["problem"] and (strict or (policy["in_force"] and not policy["dry_run"])):
            own.append(Problem(Code.POLICY_ERROR, policy["problem"]))
        found[name] = list(dict.fromkeys(own))
    return found


def faults(found: dict[str, list[Problem]]) -> dict[Problem, list[str]]:
    """Each problem that is more than a waiting review, with the servers that have it."""
    servers: dict[Problem, list[str]] = {}
    for name, own in found.items():
        for problem in own:
            if problem.is_fault:
                servers.setdefault(problem, []).append(name)
    return servers


def _of_store(home: Home) -> list[Problem]:
    """No call is allowed without its audit record, so a store that is locked or full denies all."""
    try:
        home.database.check_writable()
    except StoreError as error:
        return [Problem(Code.GATEWAY_ERROR, str(error))]
    return []


def of_definitions(home: Home, overview: Overview, record: ServerState) -> Iterator[Problem]:
    """What the baseline and the signatures deny, by the lists that were last recorded."""
    settings = overview.config.server(record.name)
    others = [overview.records[name] for name in overview.blockers(record)]
    views = [(view, current) for view, _, current in record.comparisons()]
    if not views and record.baseline:
        views = [(view, entry.snapshot) for entry in record.baseline.accepted for view in entry.views[:1]]
    if record.baseline is None:
        yield Problem(Code.BASELINE_INVALID if record.invalid else Code.BASELINE_MISSING, "It has to be reviewed.")
        return
    for view, current in {current.digest: (view, current) for view, current in views}.values():
        standing = judge(record, record.source, view, current, settings.scope, others, False)
        if standing.block:
            yield Problem(standing.block.code, standing.block.cause)
        elif standing.waiting:
            yield Problem(Code.BASELINE_DRIFT, "Some of its definitions have changed since the last review.")
        if signing_applies(home, record):
            yield from _of_signatures(home, record, standing)


def _of_signatures(home: Home, record: ServerState, standing: Comparison) -> Iterator[Problem]:
    from etdi.features.signing.verifier import Verifier

    verifier = Verifier(home, record.name, hurried=True)
    denied: dict[tuple[Code, str], list[str]] = {}
    for tool in standing.current.tools if standing.current else ():
        if tool not in standing.excluded and (Kind.TOOL, tool) in standing.accepted.digests:
            try:
                verifier.check(tool, standing, record.served_by)
            except (Denied, EtdiError) as error:
                denial = Denial.of(error)
                denied.setdefault((denial.code, denial.cause), []).append(tool)
    for (code, cause), tools in denied.items():
        more = f" and {len(tools) - 3} more" if len(tools) > 3 else ""
        yield Problem(code, f"{', '.join(tools[:3])}{more}: {cause}")


def _of_chains(home: Home, strict: bool) -> Iterator[Problem]:
    if strict or home.has("chains.json"):
        from etdi.features.chains.frames import ChainCheck

        try:
            ChainCheck(home, "").rules()
        except EtdiError as error:
            yield Problem(Code.GATEWAY_ERROR, str(error))


def _of_sandbox(home: Home, name: str) -> Iterator[Problem]:
    with suppress(StoreError):  # that is reported already
        if home.config().server(name).sandbox:
            from etdi.features.sandbox.doctor import findings

            yield from (Problem(Code.GATEWAY_ERROR, problem) for problem, _fix in findings(home, only=name))

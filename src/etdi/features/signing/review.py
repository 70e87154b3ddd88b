"""What a review says of signatures, and what accepting does with them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from etdi.core import jsontext
from etdi.core.config import Config
from etdi.core.definitions.comparison import Comparison
from etdi.core.definitions.snapshot import Kind, Snapshot
from etdi.core.definitions.state import ServerState
from etdi.core.errors import Refused
from etdi.core.notes import Level, ReviewNote
from etdi.core.verdict import Denial, Denied
from etdi.features.signing import history, notes, versions
from etdi.features.signing.claims import Claims
from etdi.features.signing.verifier import Verifier, unsigned
from etdi.net.cache import Unavailable
from etdi.store.home import Home


class _Finding(Struct, frozen=True):
    tool: str
    accepted: Claims | None
    claims: Claims | None = None  # verified
    claimed_provider: str | None = None  # of a signature that counts as none
    refusal: Denial | None = None  # why it cannot be accepted


def signature_notes(home: Home, record: ServerState) -> list[ReviewNote]:
    """Tools that would get the same note share one. Within a level, added permissions come first."""
    verifier = Verifier(home, record.name)
    config = verifier.refresh()
    shared: dict[str, ReviewNote] = {}
    tools: dict[str, dict[str, None]] = {}
    for finding, snapshot in _findings(verifier, record, config):
        for note in _notes(verifier, finding, snapshot, record, config):
            key = jsontext.canonical([note.text, note.quoted, note.data])
            shared.setdefault(key, note)
            tools.setdefault(key, {})[finding.tool] = None
    grouped = [replace(note, tools=tuple(tools[key])) for key, note in shared.items()]
    return sorted(grouped, key=lambda note: (get_args(Level).index(note.level), not note.data.get("added_permissions")))


def _notes(
    verifier: Verifier, finding: _Finding, snapshot: Snapshot, record: ServerState, config: Config
) -> Iterator[ReviewNote]:
    settings, claims = config.server(record.name), finding.claims
    if finding.refusal:
        yield notes.refused(finding.refusal, record.served_by)
    elif claims is None:
        yield notes.unsigned(finding.claimed_provider, required=settings.signatures == "required")
    else:
        change = versions.compare(claims, finding.accepted) if finding.accepted else None
        yield notes.signed(claims, finding.accepted, change, verifier.history.get(finding.tool, []))
        yield from notes.gaps(claims, has_text=bool(snapshot.instructions or snapshot.prompts))
        try:
            if settings.contract:
                verifier.check_contract(claims, settings.contract, config)
        except (Denied, Unavailable) as error:
            yield notes.blocked(notes.denial_of(error))


def accepting(home: Home, record: ServerState, excluded: frozenset[str]) -> None:
    """Refuse what can never be accepted, and add the rest to the version history."""
    verifier = Verifier(home, record.name, hurried=True)
    config = verifier.refresh()
    findings = [finding for finding, _ in _findings(verifier, record, config) if finding.tool not in excluded]
    if refusals := [finding.refusal for finding in findings if finding.refusal]:
        raise Refused(
            f"nothing was accepted: {record.name} has a tool that can only be excluded ({refusals[0].code})."
            f" {refusals[0].cause} The review names it."
        )
    # A version that was accepted before its provider was trusted joins the history now, as it leaves the baseline.
    history.extend(home.database, record.name, _baseline(verifier, record, config, but=verifier.history.keys()))
    accepted: dict[str, list[Claims]] = {}
    for finding in findings:
        if finding.claims:
            accepted.setdefault(finding.tool, []).append(finding.claims)
    history.extend(home.database, record.name, accepted)


def offered_permissions(home: Home, record: ServerState) -> dict[str, tuple[str, ...]]:
    """What the verified signatures on show declare, by tool. It applies once they are accepted."""
    verifier = Verifier(home, record.name, hurried=True)
    findings = _findings(verifier, record, verifier.refresh())
    return {finding.tool: finding.claims.permissions for finding, _ in findings if finding.claims}


def accepted_permissions(home: Home, name: str) -> tuple[str, ...]:
    """What the accepted tools' signatures declare, of those that hold now. Excluded tools grant nothing."""
    verifier = Verifier(home, name, hurried=True)
    verified = _baseline(verifier, home.servers.get(name), verifier.refresh())
    return tuple(sorted({wanted for found in verified.values() for claims in found for wanted in claims.permissions}))


def _baseline(
    verifier: Verifier, record: ServerState, config: Config, but: Iterable[str] = ()
) -> dict[str, list[Claims]]:
    verified: dict[str, list[Claims]] = {}
    if record.baseline is None:
        return verified
    for entry in record.baseline.accepted:
        for tool in entry.snapshot.tools.keys() - record.baseline.excluded - set(but):
            # The signature on show may be a renewal of one that has since expired, or lost its key.
            digest = entry.snapshot.digests[Kind.TOOL, tool]
            renewed = [now for now in record.current if now.digests.get((Kind.TOOL, tool)) == digest]
            for snapshot in (entry.snapshot, *renewed):
                with suppress(Denied, Unavailable):
                    if claims := verifier.verified(tool, snapshot, record.served_by, config):
                        verified.setdefault(tool, []).append(claims)
                        break
    return verified


def _findings(verifier: Verifier, record: ServerState, config: Config) -> Iterator[tuple[_Finding, Snapshot]]:
    excluded = record.excluded
    pairs = [(old or Snapshot(), new) for _, old, new in record.comparisons()] or [(s, s) for s in record.current]
    for old, new in {(old.digest, new.digest): (old, new) for old, new in pairs}.values():
        for tool in new.tools:
            accepted = verifier.accepted(tool, Comparison(None, old, new, excluded), config)
            try:
                finding = _Finding(tool, accepted, verifier.verified(tool, new, record.served_by, config))
            except (Denied, Unavailable) as error:
                finding = _Finding(tool, accepted, refusal=notes.denial_of(error))
            if not (finding.claims or finding.refusal):
                # One that was never signed can be accepted even where signatures are required. It only cannot run.
                signature = verifier.signed(new, tool).signature
                provider = signature.provider if signature else None
                finding = _Finding(tool, accepted, None, provider, unsigned(signature, accepted) if accepted else None)
            yield finding, new

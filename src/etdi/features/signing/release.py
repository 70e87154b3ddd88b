"""Signs a server's definitions, for `etdi sign`. It does no I/O."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from etdi.core.definitions.normalise import SIGNATURE, TOKEN, meta
from etdi.core.definitions.snapshot import Snapshot
from etdi.core.errors import UsageError
from etdi.core.verdict import Code
from etdi.features.signing import hashes, origins, signature, versions
from etdi.features.signing.claims import Claims
from etdi.features.signing.signature import Signature
from etdi.net.keys import SigningKey


class Release(Struct, frozen=True):
    """What a provider wants to state about its tools.

    `tool_versions` and `tool_permissions` hold pairs of a tool's name and a value for that tool alone.
    """

    provider: str
    version: str
    tool_versions: Sequence[tuple[str, str]]
    permissions: Sequence[str]
    tool_permissions: Sequence[tuple[str, str]]
    origins: Sequence[str]
    api_contract_hash: str | None
    issued: int
    expires: int | None

    def __post_init__(self) -> None:
        if not all(map(origins.is_origin, self.origins)):
            forms = "a URL without password or fragment, pkg:npm/NAME or pkg:pypi/NAME with an exact @VERSION or none"
            raise UsageError(f"an origin can match no server: give {forms}")

    def claims(self, snapshot: Snapshot) -> dict[str, Claims]:
        """Make the claims for each tool in a snapshot. Raises `UsageError`."""
        if unknown := {tool for tool, _ in (*self.tool_versions, *self.tool_permissions)} - snapshot.tools.keys():
            raise UsageError(f"the server has no tool named {min(unknown)!r}")
        if not snapshot.tools:
            raise UsageError("the server lists no tool to sign")
        found, subject = {}, "the server's instructions and prompts"
        try:
            shared = {
                "iss": self.provider,
                "api_contract_hash": self.api_contract_hash,
                "server_hash": hashes.server_hash(snapshot),
                "origins": self.origins or None,
                "iat": self.issued,
                "exp": self.expires,
            }
            for name, tool in snapshot.tools.items():
                subject = f"the tool {name!r}"
                own = {
                    "sub": name,
                    "version": dict(self.tool_versions).get(name, self.version),
                    "content_hash": hashes.content_hash(tool),
                    "permissions": sorted({*self.permissions, *(p for t, p in self.tool_permissions if t == name)}),
                }
                found[name] = msgspec.convert(shared | own, Claims)
        except ValueError as error:
            raise UsageError(f"{subject} cannot be signed: {error}") from None
        return found


def conflicts(claims: dict[str, Claims], previous: Snapshot) -> Iterator[str]:
    """Describe each change that a gateway which accepted `previous` would take for tampering or a rollback."""
    for name in sorted(claims.keys() & previous.tools.keys()):
        try:
            before = Signature.read(meta(previous.tools[name])[SIGNATURE]).claims
        except ValueError as error:
            raise UsageError(f"the previous manifest's signature of {name!r} is damaged: {error}") from None
        change = versions.compare(claims[name], before)
        if change is Code.OLDER_VERSION:
            yield f"{name!r} would go back from version {before.version} to {claims[name].version}"
        elif change in (Code.TAMPERING_DETECTED, Code.API_CONTRACT_CHANGED):
            fields = ("content_hash", "permissions", "origins", "api_contract_hash")
            changed = [field for field in fields if getattr(before, field) != getattr(claims[name], field)]
            what = ", ".join(changed or ["signature"]).replace("content_hash", "definition")
            yield f"{name!r} has changed ({what}), but its version is still {before.version}"


def signed(snapshot: Snapshot, claims: dict[str, Claims], key: SigningKey, certificates: Sequence[bytes]) -> Snapshot:
    """Return the snapshot with a signature in each tool's `_meta`."""
    tools = {}
    for name, tool in snapshot.tools.items():
        token = signature.write(claims[name], key, certificates)
        if len(token) > signature.LONGEST:
            raise UsageError(f"the signature of {name!r} would be longer than {signature.LONGEST} characters")
        kept = {field: value for field, value in meta(tool).items() if field != TOKEN}
        tools[name] = {**tool, "_meta": {**kept, SIGNATURE: token}}
    return replace(snapshot, tools=tools)

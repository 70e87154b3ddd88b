"""The wording of a review's notes on signatures."""

from collections.abc import Iterator, Sequence

from etdi.core.notes import Level, ReviewNote
from etdi.core.verdict import Code, Denial, Denied
from etdi.features.signing.claims import Claims
from etdi.net.cache import Unavailable

_PROBLEMS_ZH = {
    Code.SIGNATURE_MISSING: "此工具接受时带有签名，现在却没有",
    Code.SIGNATURE_INVALID: "签名无效",
    Code.SIGNATURE_EXPIRED: "签名已过期",
    Code.PROVIDER_UNTRUSTED: "提供方已不再受信任",
    Code.PROVIDER_CHANGED: "此工具改由不受信任的提供方签名",
    Code.KEY_REVOKED: "签名密钥已被吊销",
    Code.ORIGIN_MISMATCH: "签名是为另一台服务器签发的，此服务器可能是冒充者",
    Code.API_CONTRACT_CHANGED: "后端当前的 API 契约与签名中的不一致",
    Code.GATEWAY_ERROR: "无法完成检查",
}
_CHANGES: dict[Code | None, tuple[Level, str, str]] = {
    None: ("info", "Signed by {iss}, version {new}.", "由 {iss} 签名，版本 {new}。"),
    Code.NEW_VERSION: ("warning", "New version from {iss}: {old} → {new}.", "{iss} 发布了新版本：{old} → {new}。"),
    Code.OLDER_VERSION: (
        "strong",
        "Rolled back: {iss} signed this as {new}, and you accepted {old}. An older version may have known flaws.",
        "版本回退：{iss} 签名的版本是 {new}，而你接受的是 {old}。旧版本可能存在已知缺陷。",
    ),
    Code.PROVIDER_CHANGED: (
        "strong",
        "Another provider: {iss} signed this as {new}. You accepted {old} from {was}.",
        "提供方已变更：现由 {iss} 签名，版本 {new}。你接受的是 {was} 的 {old}。",
    ),
    Code.TAMPERING_DETECTED: (
        "strong",
        "Possible tampering: {iss} signed something else under the version that you accepted, {new}.",
        "疑似篡改：{iss} 以你已接受的版本号 {new} 签署了不同的内容。",
    ),
    Code.API_CONTRACT_CHANGED: (
        "strong",
        "{iss} changed the API contract under the version that you accepted, {new}.",
        "{iss} 在你已接受的版本 {new} 下更改了 API 契约。",
    ),
}


def denial_of(error: Denied | Unavailable) -> Denial:
    return error.denial if isinstance(error, Denied) else Denial.failure(str(error))


def refused(denial: Denial, served_by: Sequence[str]) -> ReviewNote:
    text = f"{denial.cause} You can only exclude the tool ({denial.code})."
    zh = f"{_PROBLEMS_ZH[denial.code]}。只能排除此工具（{denial.code}）。"
    actual = ", ".join(served_by) or "a local program, which matches no origin"
    quoted = f"served by {actual}" if denial.code is Code.ORIGIN_MISMATCH else ""
    return ReviewNote("signature", "refusal", text, zh, quoted=quoted, data={"code": denial.code})


def blocked(denial: Denial) -> ReviewNote:
    text = f"{denial.cause} Calls are denied while that lasts, even if you accept ({denial.code})."
    zh = f"{_PROBLEMS_ZH[denial.code]}。在此期间，即使接受，调用也会被拒绝（{denial.code}）。"
    return ReviewNote("signature", "strong", text, zh, data={"code": denial.code})


def unsigned(provider: str | None, *, required: bool) -> ReviewNote:
    text, zh = "Unsigned.", "未签名。"
    if provider is not None:
        text = "Unverified: the signature names a provider that you do not trust, so it counts as none."
        zh = "未经验证：签名所称的提供方不受你信任，因此视同未签名。"
    if required:
        text += " Signatures are required, so calls are denied even if you accept."
        zh += "当前配置要求签名，因此即使接受，调用也会被拒绝。"
    level: Level = "strong" if required else "info" if provider is None else "warning"
    return ReviewNote("signature", level, text, zh, quoted=(provider or "")[:256], data={"verified": False})


def signed(claims: Claims, accepted: Claims | None, change: Code | None, past: Sequence[Claims]) -> ReviewNote:
    level, text, zh = _CHANGES[change]
    before = accepted or claims
    text, zh = (s.format(iss=claims.iss, new=claims.version, old=before.version, was=before.iss) for s in (text, zh))
    held = accepted.permissions if accepted else ()
    added = [permission for permission in claims.permissions if permission not in held]
    lines = [f"+ {permission}" for permission in added]
    if added:
        level = "strong" if accepted else level
        text += " It asks for more permissions:" if accepted else " It asks for these permissions:"
        zh += "它要求更多权限：" if accepted else "它要求以下权限："
    versions = list(dict.fromkeys(earlier.version for earlier in past if earlier.iss == claims.iss))
    if change and len(versions) > 1:
        lines.append(f"accepted so far: {', '.join(versions)}")
    data = {
        "verified": True,
        "code": change,
        "provider": claims.iss,
        "version": claims.version,
        "accepted_provider": accepted and accepted.iss,
        "accepted_version": accepted and accepted.version,
        "history": versions,
        "permissions": claims.permissions,
        "added_permissions": added,
        "origins": claims.origins,
    }
    return ReviewNote("signature", level, text, zh, quoted="\n".join(lines), data=data)


def gaps(claims: Claims, *, has_text: bool) -> Iterator[ReviewNote]:
    """What a valid signature leaves open. They are `info`, so that they follow the note that names the provider."""
    if claims.origins is None:
        text = "The signature names no origins, so anyone could have copied it onto this server."
        yield ReviewNote("signature", "info", text, "签名未指定来源（origins），任何人都可能把它复制到此服务器上。")
    if has_text and claims.server_hash is None:
        text = "The server's instructions and prompts are unsigned: the signature does not cover them."
        yield ReviewNote("signature", "info", text, "服务器的说明和提示词未签名：签名不涵盖这些内容。")

"""What a review says of a local server's code."""

from collections.abc import Iterator

from etdi.core.config import Settings
from etdi.core.definitions.state import ServerState
from etdi.core.notes import Level, ReviewNote
from etdi.features.pinning.rules import CodePin

_LISTED = 40
_UNPINNED = {
    "launcher": ("etdi does not know what this launcher runs", "etdi 无法确定此启动器运行的内容"),
    "unresolved": (
        "its version could not be resolved; review it again when online",
        "无法解析其版本，请联网后重新审查",
    ),
    "missing": (
        "its entry point was not found; review it again once that is installed",
        "未找到其入口文件，请在安装后重新审查",
    ),
}


def code_notes(settings: Settings, record: ServerState) -> list[ReviewNote]:
    pin = CodePin.of(record.source)
    if "url" in record.source:
        text = "This is a remote server. Its definitions and address are pinned; what it does is not attested."
        return [ReviewNote("code", "info", text, "这是远程服务器：其定义和地址已固定，但其行为未经证实。")]
    if not settings.pin:
        text = "The code is unpinned, as `pin = false`: it can change without notice."
        notes = [
            ReviewNote(
                "code", "warning", text, "代码未固定（pin = false），可能在不知不觉中改变。", data={"pinned": False}
            )
        ]
    elif pin:
        accepted = record.baseline.source if record.baseline else record.source
        notes = [_coverage(pin), *([_change(CodePin.of(accepted), pin)] if accepted != record.source else [])]
    else:
        return []  # etdi did not start this server
    return notes


def _coverage(pin: CodePin) -> ReviewNote:
    entry = "[its argument]" if pin.entry.startswith("sha256:") else pin.request or pin.entry
    lines = [" ".join(word for word in (*pin.through, pin.launcher, *pin.options, entry) if word)]
    lines += [f"{name}={value}" for name, values in pin.variables.items() for value in values]
    if pin.unpinned:
        why, why_zh = _UNPINNED[pin.unpinned]
        text, zh = f"The code is unpinned, as {why}. It can change without notice.", f"代码未固定：{why_zh}。"
        lines += [f"only this is watched: {name}" for name in list(pin.files)[:_LISTED]]
    elif pin.version:
        text = (
            f"Pinned to version {pin.version}, which etdi starts until you accept another. Dependencies are not pinned."
        )
        zh = f"已固定到版本 {pin.version}；在你接受其他版本之前，etdi 只启动此版本。依赖项未固定。"
        lines.append(pin.integrity or "(the registry gave no integrity)")
    elif pin.integrity:
        text, zh = "Pinned to the image's digest.", "已固定到镜像摘要。"
        lines.append(pin.integrity)
    elif pin.root:
        count = len(pin.files)
        text = f"Pinned by the hashes of {count} file{'s' * (count != 1)}. Dependencies and the runtime are not pinned."
        zh = f"已按 {count} 个文件的哈希固定。依赖项和运行时未固定。"
    else:
        text = "The code on the command line is pinned. What it imports is unpinned."
        zh = "命令行中的代码已固定，其导入的内容未固定。"
    level: Level = "warning" if pin.unpinned else "info"
    return ReviewNote("code", level, text, zh, quoted="\n".join(lines), data={"pinned": not pin.unpinned})


def _change(old: CodePin | None, new: CodePin) -> ReviewNote:
    if old is None:
        text = "No code was pinned when this server was accepted. Accepting pins what is there now."
        return ReviewNote("code", "strong", text, "接受此服务器时未固定任何代码。再次接受将固定当前代码。")
    lines = list(_differences(old, new))
    shown = lines[:_LISTED] + ([f"and {len(lines) - _LISTED} more"] if len(lines) > _LISTED else [])
    if old.unpinned in ("missing", "unresolved") and not new.unpinned:
        text, zh = (
            "You accepted this code unpinned. Accepting pins it now.",
            "你接受此代码时它未固定。再次接受将固定它。",
        )
    elif old.version and new.version and old.request == new.request and old.version != new.version:
        text = f"Version {new.version} is available. {old.version} keeps running unless you accept."
        zh = f"有新版本 {new.version}。除非你接受，否则继续运行 {old.version}。"
    elif (
        old.version
        and old.integrity
        and (old.entry, old.version) == (new.entry, new.version)
        and old.integrity != new.integrity
    ):
        text = f"The registry serves other contents under the version that you accepted, {old.version}."
        zh = f"软件仓库在你已接受的版本 {old.version} 下提供了不同的内容。"
    else:
        text = "The code has changed since you accepted it. It can now behave differently under the same definitions."
        zh = "代码在你接受之后发生了变化。即使定义不变，其行为也可能不同。"
    return ReviewNote("code", "strong", text, zh, quoted="\n".join(shown), data={"changes": lines})


def _differences(old: CodePin, new: CodePin) -> Iterator[str]:
    for field in ("through", "launcher", "options", "entry", "version", "integrity", "root"):
        before, after = (getattr(pin, field) for pin in (old, new))
        if before != after:
            before, after = (" ".join(side) if isinstance(side, list) else side for side in (before, after))
            yield f"{field}: {before or '(none)'} -> {after or '(none)'}"
    for before, after in ((old.variables, new.variables), (old.files, new.files)):
        for name in sorted(before | after):
            if before.get(name) != after.get(name):
                yield f"{'added' if name not in before else 'changed' if name in after else 'removed'}: {name}"

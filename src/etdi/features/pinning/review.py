"""The notes on a server's code in its review."""

from collections.abc import Iterator

from etdi.core.config import Settings
from etdi.core.definitions.state import ServerState
from etdi.core.messages import _, ngettext
from etdi.core.notes import Level, ReviewNote
from etdi.features.pinning.rules import CodePin

_LISTED = 40  # files or changes in one note
_UNPINNED = {
    "launcher": _("etdi does not know what this launcher runs"),
    "option": _("its launcher has an option that etdi cannot honour"),
    "unresolved": _("its version could not be resolved; review it again when online"),
    "missing": _("its entry point was not found; review it again once that is installed"),
}


def code_notes(settings: Settings, state: ServerState) -> list[ReviewNote]:
    """Say what the pin covers, and how the code differs from what was accepted."""
    if "url" in state.source:
        message = _("This is a remote server. Its definitions and address are pinned; what it does is not attested.")
        return [ReviewNote("code", "info", message)]
    if not settings.pin:
        message = _("The code is unpinned, as `pin = false`: it can change without notice.")
        return [ReviewNote("code", "warning", message, data={"pinned": False})]
    pin = CodePin.of(state.source)
    if pin is None:  # etdi did not start this server
        return []
    notes = [_coverage(pin)]
    if state.baseline and state.baseline.source != state.source:
        notes.append(_change(CodePin.of(state.baseline.source), pin))
    return notes


def _coverage(pin: CodePin) -> ReviewNote:
    """Make the note that says what is pinned and what is not. It quotes the command."""
    entry = "[its argument]" if pin.entry.startswith("sha256:") else pin.request or pin.entry
    lines = [" ".join(word for word in (*pin.through, pin.launcher, *pin.options, entry) if word)]
    lines += [f"{name}={value}" for name, values in pin.variables.items() for value in values]
    if pin.unpinned:
        message = _("The code is unpinned, as {why}. It can change without notice.", why=_UNPINNED[pin.unpinned])
        lines += [f"only this is watched: {name}" for name in list(pin.files)[:_LISTED]]
    elif pin.version:
        message = _(
            "Pinned to version {version}, which etdi starts until you accept another. Dependencies are not pinned.",
            version=pin.version,
        )
        lines.append(pin.integrity or "(the registry gave no integrity)")
    elif pin.integrity:
        message = _("Pinned to the image's digest.")
        lines.append(pin.integrity)
    elif pin.root:
        message = ngettext(
            "Pinned by the hashes of {count} file. Dependencies and the runtime are not pinned.",
            "Pinned by the hashes of {count} files. Dependencies and the runtime are not pinned.",
            len(pin.files),
        )
    else:
        message = _("The code on the command line is pinned. What it imports is unpinned.")
    level: Level = "warning" if pin.unpinned else "info"
    return ReviewNote("code", level, message, quoted="\n".join(lines), data={"pinned": not pin.unpinned})


def _change(old: CodePin | None, new: CodePin) -> ReviewNote:
    """Make the note that says how the code differs from the accepted pin. It quotes the differences."""
    if old is None:
        message = _("No code was pinned when this server was accepted. Accepting pins what is there now.")
        return ReviewNote("code", "strong", message)
    lines = list(_differences(old, new))
    shown = lines[:_LISTED] + ([f"and {len(lines) - _LISTED} more"] if len(lines) > _LISTED else [])
    is_same_release = bool(old.version) and (old.entry, old.version) == (new.entry, new.version)
    if old.unpinned in ("missing", "unresolved") and not new.unpinned:
        message = _("You accepted this code unpinned. Accepting pins it now.")
    elif old.version and new.version and old.request == new.request and old.version != new.version:
        message = _(
            "Version {new} is available. {old} keeps running unless you accept.", new=new.version, old=old.version
        )
    elif is_same_release and old.integrity and old.integrity != new.integrity:
        message = _(
            "The registry serves other contents under the version that you accepted, {version}.", version=old.version
        )
    else:
        message = _(
            "The code has changed since you accepted it. It can now behave differently under the same definitions."
        )
    return ReviewNote("code", "strong", message, quoted="\n".join(shown), data={"changes": lines})


def _differences(old: CodePin, new: CodePin) -> Iterator[str]:
    """Yield one line for each field, variable or file in which two pins differ."""
    for field in ("through", "launcher", "options", "entry", "version", "integrity", "root"):
        before, after = (getattr(pin, field) for pin in (old, new))
        if before != after:
            before, after = (" ".join(side) if isinstance(side, list) else side for side in (before, after))
            yield f"{field}: {before or '(none)'} -> {after or '(none)'}"
    for before, after in ((old.variables, new.variables), (old.files, new.files)):
        for name in sorted(before | after):
            if before.get(name) != after.get(name):
                yield f"{'added' if name not in before else 'changed' if name in after else 'removed'}: {name}"

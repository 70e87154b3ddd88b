"""The notes that say how a server's code differs from what was accepted.

A review shows these in place of the two pins, whose hashes tell a person nothing. So every difference gets a line.
"""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import asdict

from etdi.core.messages import Message, _
from etdi.core.notes import Level, ReviewNote
from etdi.features.pinning import texts
from etdi.features.pinning.rules import LOCK_FILES, CodePin
from etdi.store.home import Home

LISTED = 40  # files, packages or changes in one note
_DIFF_LINES = 2000  # in one review
_LINE_CHARACTERS = 1000  # a longer line is not written for people
_SHOWN_APART = ("format", "places", "integrity", "lock", "dependencies", "scripts", "unhashed", "files", "variables")
_GENERATED = (*LOCK_FILES, "poetry.lock", "yarn.lock", "pnpm-lock.yaml", "npm-shrinkwrap.json")


def listing(lines: list[str]) -> str:
    """Join lines for a note, and count those that are too many."""
    return "\n".join(lines[:LISTED] + ([f"and {len(lines) - LISTED} more"] if len(lines) > LISTED else []))


def change_notes(home: Home, old: CodePin | None, new: CodePin, *, is_offer: bool) -> Iterator[ReviewNote]:
    """Compare the accepted pin with a new one. With `is_offer`, the accepted code still runs."""
    if old is None:
        message = _("No code was pinned when this server was accepted. Accepting pins what is there now.")
        yield ReviewNote("code", "strong", message)
        return
    lines = list(_differences(old, new))
    level, message = _headline(old, new, is_offer)
    yield ReviewNote("code", level, message, quoted=listing(lines), data={"changes": lines})
    if old.lock and new.lock and old.dependencies != new.dependencies:
        yield _dependencies(old.dependencies, new.dependencies)
    yield from _file_notes(home, old, new)


def _headline(old: CodePin, new: CodePin, is_offer: bool) -> tuple[Level, Message]:
    if old.unpinned in ("missing", "unresolved") and not new.unpinned:
        return "strong", _("You accepted this code unpinned. Accepting pins it now.")
    if _has_other_contents(old, new):
        return "strong", _(
            "The registry serves other contents under the version that you accepted, {version}.", version=old.version
        )
    if not is_offer:
        return "strong", _(
            "The code has changed since you accepted it. It can now behave differently under the same definitions."
        )
    if old.version != new.version:
        return "warning", _(
            "Version {new} is available. {old} keeps running unless you accept.", new=new.version, old=old.version
        )
    if new.lock and not old.lock:
        return "warning", _(
            "So far only its version is pinned. Accepting pins its dependencies too, as the registry has them now."
        )
    if old.format < new.format and old.integrity == new.integrity:
        return "warning", _("So far the addresses among its arguments are not pinned. Accepting pins them too.")
    return "warning", _("An update is available. The accepted code keeps running unless you accept it.")


def _has_other_contents(old: CodePin, new: CodePin) -> bool:
    is_same_release = bool(old.version) and (old.entry, old.version) == (new.entry, new.version)
    is_comparable = bool(old.lock) or old.integrity.startswith("sha512-")
    return is_same_release and is_comparable and old.integrity != new.integrity


def _differences(old: CodePin, new: CodePin) -> Iterator[str]:
    """Yield one line for each field, variable or file in which two pins differ."""
    before, after = asdict(old), asdict(new)
    fields = [field for field in before if field not in _SHOWN_APART]
    fields += [] if old.version or new.version else ["integrity"]  # an image has nothing but its digest
    for field in fields:
        if before[field] != after[field]:
            yield f"{field}: {_spelled(before[field])} -> {_spelled(after[field])}"
    if old.lock != new.lock and old.lock and (old.version, old.dependencies) == (new.version, new.dependencies):
        yield "changed: the hashes or the layout of its locked packages"
    for these, those in ((old.variables, new.variables), (old.files, new.files)):
        yield from (f"{how}: {name}" for how, name in _changed_keys(these, those))


def _spelled(value: object) -> str:
    return (" ".join(value) if isinstance(value, list) else str(value)) or "(none)"


def _changed_keys(before: Mapping[str, object], after: Mapping[str, object]) -> list[tuple[str, str]]:
    """Return the keys that were "added", then those that were "changed", and then those that were "removed"."""
    names = [name for name in {*before, *after} if before.get(name) != after.get(name)]
    return sorted(
        ("added" if name not in before else "changed" if name in after else "removed", name) for name in names
    )


def _dependencies(before: dict[str, str], after: dict[str, str]) -> ReviewNote:
    changed = _changed_keys(before, after)
    lines = [
        f"{how}: {name} {' -> '.join(side[name] for side in (before, after) if name in side)}" for how, name in changed
    ]
    names = {kind: [name for how, name in changed if how == kind] for kind in ("added", "changed", "removed")}
    message = _(
        "Dependencies: {added} added, {changed} changed, {removed} removed.",
        **{kind: len(found) for kind, found in names.items()},
    )
    level: Level = "warning" if names["added"] else "info"
    return ReviewNote("code", level, message, quoted=listing(lines), data={"dependencies": names})


def _file_notes(home: Home, old: CodePin, new: CodePin) -> Iterator[ReviewNote]:
    """Show how each file has changed, and name those for which that cannot be done."""
    paths = [path for how, path in _changed_keys(old.files, new.files) if how != "removed"] if old.files else []
    not_kept, not_shown, room = [], paths[LISTED:], _DIFF_LINES
    for path in paths[:LISTED]:
        is_for_people = not texts.is_secret_file(path) and Path(path).name not in _GENERATED
        after = texts.current(new, path) if is_for_people and room > 0 else None
        before = texts.accepted(home, old, path) if path in old.files else ""
        if after is None:
            not_shown.append(path)
        elif before is None:
            not_kept.append(path)
        elif len(lines := _diff(before, after)) > room or any(len(line) > _LINE_CHARACTERS for line in lines):
            not_shown.append(path)
        else:
            room -= len(lines)
            message = _("Changes in {file}:", file=path)
            if not lines:
                message = _("In {file}, no line has changed apart from its ending.", file=path)
            yield ReviewNote("code", "info", message, quoted="\n".join(lines), data={"diff": path})
    if not_kept:
        message = _("The accepted text of these files was not kept, so their changes cannot be shown. Read them.")
        yield ReviewNote("code", "warning", message, quoted=listing(not_kept), data={"not_kept": not_kept})
    if not_shown:
        message = _(
            "The changes in these files are not shown: they are too long, generated or not text, may hold a secret,"
            " or have changed again."
        )
        yield ReviewNote("code", "warning", message, quoted=listing(not_shown), data={"not_shown": not_shown})


def _diff(before: str, after: str) -> list[str]:
    """Return the lines of a unified diff, without its header."""
    lines = list(difflib.unified_diff(_lines(before), _lines(after), lineterm=""))[2:]
    return [texts.masked(line[0] + line[1:].expandtabs(4)) for line in lines]


def _lines(text: str) -> list[str]:
    """Split at line feeds only, so that any other control character is shown as one."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []

"""Decides whether there is an update to offer for an accepted package."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from etdi.features.pinning.locking.installer import Installer, Lock, NeedsScripts, NoRelease, PublishedRelease
from etdi.features.pinning.locking.locks import Locks
from etdi.features.pinning.rules import CodePin


def newer_lock(installer: Installer, accepted: CodePin, locks: Locks, days: float, may_build: bool) -> Lock | None:
    """Return the lock to offer in place of the accepted pin, or None if that is as good.

    No release is taken that is younger than `days`, which leaves time for a malicious one to be found and withdrawn.
    """
    if not accepted.version:
        return installer.lock(may_build=may_build)
    try:
        lock = _old_enough(installer, accepted, days, may_build)
    except NeedsScripts:
        # The user is asked about a build only for a release that would be offered.
        current = accepted_release(installer, accepted.version)
        if version_to_offer(installer, current, installer.release(), days) != accepted.version:
            raise
        lock = None
    if lock is None and locks.get(accepted.lock) is None:  # any lock is stronger than none
        return installer.lock(accepted.version, may_build=may_build)
    return lock


def _old_enough(installer: Installer, accepted: CodePin, days: float, may_build: bool) -> Lock | None:
    newest = installer.lock(may_build=may_build)
    is_better = _is_better(installer, newest, accepted)
    if not is_better and newest.version == accepted.version:
        return None
    current = accepted_release(installer, accepted.version)
    if current is None or current.deprecated is not None:
        return newest
    if not is_better:
        return None
    if not days or current.published is None:  # a registry that dates nothing would have every release left out
        return newest
    try:
        aged = installer.lock(before=_cutoff(days), may_build=may_build)
    except NoRelease:
        return None
    # That cutoff replaces the user's own cooldown. If it lets more through, theirs is the longer one.
    if _has_newer(installer, _versions(aged), _versions(newest)):
        return newest
    return aged if _is_better(installer, aged, accepted) else None


def accepted_release(installer: Installer, version: str) -> PublishedRelease | None:
    """Ask the registry about the accepted version. Returns None if that was withdrawn."""
    try:
        return installer.release(version)
    except NoRelease:
        return None


def version_to_offer(
    installer: Installer, current: PublishedRelease | None, newest: PublishedRelease, days: float
) -> str:
    """Return the version that an update would bring, which is the `current` one if there is no better.

    It follows the rules of `newer_lock`, and makes a lock only if the `newest` release is too young.
    """
    if current is None or current.deprecated is not None:
        return newest.version
    if not is_newer(installer, newest.version, current.version):
        return current.version
    if not days or newest.published is None or newest.published <= _cutoff(days):
        return newest.version
    try:
        aged = installer.lock(before=_cutoff(days)).version
    except (NoRelease, NeedsScripts):
        return current.version
    return aged if is_newer(installer, aged, current.version) else current.version


def _cutoff(days: float) -> datetime:
    return datetime.now(UTC) - timedelta(days=days)


def _is_better(installer: Installer, lock: Lock, accepted: CodePin) -> bool:
    """Whether the lock has a newer package or dependency, or the accepted release can no longer be had as it was."""
    if lock.version != accepted.version:
        return is_newer(installer, lock.version, accepted.version)
    if accepted.lock and (lock.integrity, lock.python) != (accepted.integrity, accepted.python):
        return True
    return _has_newer(installer, lock.dependencies, accepted.dependencies)


def _versions(lock: Lock) -> dict[str, str]:
    return {**lock.dependencies, "": lock.version}


def _has_newer(installer: Installer, these: Mapping[str, str], those: Mapping[str, str]) -> bool:
    """Whether a package has a newer version in `these` than in `those`. A tree can hold several of one package."""
    for name in these.keys() & those.keys():
        now, before = set(these[name].split()), set(those[name].split())
        if any(is_newer(installer, version, old) for version in now - before for old in before - now):
            return True
    return False


def is_newer(installer: Installer, version: str, other: str) -> bool:
    """Whether `version` is later than `other`. Text that is no version counts as later, so that it is shown."""
    try:
        return bool(installer.sort_key(version) > installer.sort_key(other))
    except ValueError:
        return version != other

"""Which release is offered as an update, with the real uv against an index on loopback."""

import os

import pytest

from etdi.features.pinning.launch import context_of
from etdi.features.pinning.locking import installer_for, updates
from etdi.features.pinning.locking.installer import NeedsScripts
from etdi.features.pinning.locking.locks import Locks
from etdi.features.pinning.packages import request_of
from etdi.features.pinning.rules import FORMAT, CodePin
from etdi.store.home import Home


@pytest.fixture
def accepted(world, index):
    """Accepts `wall` 1.1 with `brick` 1.0, and returns functions that look for its update."""
    index.publish("1.0", name="brick")
    index.publish("1.1", requires=["brick"])
    context, home = context_of((str(index.uvx), "wall"), dict(os.environ), str(world.folder), []), Home(world.home)
    installer, locks = installer_for(context, request_of(context.launch)), Locks(home.database, "demo")
    lock = installer.lock()
    locks.save(lock)

    class Accepted:
        pin = lock.described_in(CodePin(FORMAT))

        def offer(self, days=3):
            newer = updates.newer_lock(installer, self.pin, locks, days, False)
            return newer and (newer.version, newer.dependencies)

        def latest(self, days=3):
            current = updates.accepted_release(installer, "1.1")
            return updates.version_to_offer(installer, current, installer.release(), days)

    yield Accepted()
    home.close()


def test_a_young_release_waits_and_an_older_one_is_offered_meanwhile(index, accepted):
    assert accepted.offer() is None
    index.publish("3.0", age=1)
    assert (accepted.offer(), accepted.latest()) == (None, "1.1")
    assert (accepted.offer(days=0), accepted.latest(days=0)) == (("3.0", {}), "3.0")
    index.publish("2.0", age=4)
    assert (accepted.offer(), accepted.latest()) == (("2.0", {}), "2.0")


def test_a_young_release_is_offered_in_place_of_a_deprecated_one(index, accepted):
    index.publish("3.0", age=0)
    index.yank("1.1", "It leaks.")
    assert (accepted.offer(), accepted.latest()) == (("3.0", {}), "3.0")


def test_a_newer_dependency_is_an_update_once_it_is_old_enough(index, accepted):
    index.publish("3.0", name="brick", age=1)
    assert accepted.offer() is None
    index.publish("2.0", name="brick", age=4)
    assert accepted.offer() == ("1.1", {"brick": "2.0"})


def test_a_build_is_asked_for_only_for_a_release_that_would_be_offered(world, index, accepted):
    index.publish_source("2.0", world.folder / "built", age=1)
    assert accepted.offer() is None
    with pytest.raises(NeedsScripts):
        accepted.offer(days=0)
    assert not (world.folder / "built").exists()


def test_a_pin_without_a_lock_is_offered_one_for_its_own_version(index, accepted):
    accepted.pin = CodePin(1, version="1.1")
    index.publish("2.0", age=1)
    assert accepted.offer() == ("1.1", {"brick": "1.0"})

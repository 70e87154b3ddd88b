"""Pruning and checkpoints."""

import json
import time

import pytest

from etdi.core import clock
from etdi.store.home import Home
from support.world import eventually


def fill(world, count, days=0, note=""):
    home, stamp = Home(world.home), clock.stamp(time.time() - days * 86400)
    home.audit.extend([json.dumps({"time": stamp, "event": "denied", "note": note})] * count)
    home.close()


def move(world, end, seq):
    """Cut the log as someone who knows its format would."""
    world.sql(
        "UPDATE audit_ends SET (seq, hash) = (SELECT seq, hash FROM audit WHERE seq = ?) WHERE name = ?", seq, end
    )
    world.sql(f"DELETE FROM audit WHERE seq {'>' if end == 'head' else '<='} ?", seq)


@pytest.fixture
def kept(world):
    """The options that check a log of 20 records against its checkpoint."""
    fill(world, 10, days=40), fill(world, 10, days=20)
    (world.folder / "kept").write_text(world.etdi("audit", "checkpoint").stdout)
    (world.home / "audit.pub").rename(world.folder / "audit.pub")
    return "audit", "verify", "--checkpoint", "kept", "--key", "audit.pub"


def test_pruning_by_age_and_by_size_leaves_a_log_that_verifies(world):
    fill(world, 4500, days=40), fill(world, 100, note="x" * 1000)
    assert "4500 records" in world.etdi("audit", "prune", "--keep-days", 30).stdout
    assert world.json("audit", "verify", "--json")["records"] == 100 + 3  # and one record for each batch
    world.etdi("audit", "prune", "--keep-megabytes", 0.05)
    assert 48_000 < world.sql("SELECT SUM(length(record) + length(hash)) FROM audit")[0][0] < 50_500
    world.etdi("audit", "verify")
    world.etdi("audit", "prune", status=2)
    world.etdi("audit", "--server", "one", "prune", "--keep-days", 1, status=2)  # it would drop the others' too
    world.etdi("audit", "prune", "--keep-days", 0, status=2)


def test_a_gateway_prunes_as_configured(world):
    fill(world, 10, days=40)
    world.configure("audit.keep_days = 30")
    world.connect(world.accepted()).call()
    assert eventually(lambda: world.audit("--event", "pruned"))[0]["records"] == 10
    world.etdi("audit", "verify")


def test_pruning_hides_no_edit_and_a_cut_start_does_not_pass_for_it(world):
    fill(world, 10, days=40)
    world.sql("UPDATE audit SET record = replace(record, 'denied', 'allowed') WHERE seq = 4")
    assert "record 4 was edited" in world.etdi("audit", "prune", "--keep-days", 1, status=1).stderr
    assert world.sql("SELECT COUNT(*) FROM audit") == [(10,)]
    world.etdi("audit", "checkpoint", status=1)
    move(world, "floor", 5)
    assert "up to 5 are missing" in world.etdi("audit", "verify", status=1).stdout


def test_a_checkpoint_shows_a_cut_tail_and_a_rewritten_one(world, kept):
    fill(world, 5)
    assert "agrees" in world.etdi(*kept).stdout
    move(world, "head", 15)
    world.etdi("audit", "verify")
    assert "had reached 20" in world.etdi(*kept, status=1).stdout
    fill(world, 10)
    assert "differ" in world.etdi(*kept, status=1).stdout


def test_pruning_past_a_checkpoint_does_not_satisfy_it(world, kept):
    fill(world, 5, days=10)
    world.etdi("audit", "prune", "--keep-days", 30)
    world.etdi(*kept)
    world.etdi("audit", "prune", "--keep-days", 1)
    assert "past every checkpoint" in world.etdi(*kept, status=1).stdout


def test_a_checkpoint_needs_its_own_key(world, kept):
    assert "--key" in world.etdi(*kept[:-2], status=2).stderr
    (world.home / "audit.key").unlink()
    for forged in (world.etdi("audit", "checkpoint").stdout, "nonsense", ""):
        (world.folder / "kept").write_text(forged)
        assert "checkpoint" in world.etdi(*kept, status=1).stderr
    assert "Ed25519" in world.etdi("audit", "checkpoint", "--key", "kept", status=2).stderr

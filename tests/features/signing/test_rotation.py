"""A retired key keeps verifying what it signed. Only a revoked key stops."""

import json
import shutil
from datetime import datetime, timedelta

import pytest

from support import needs
from support.signing import Provider

RELEASE = needs.ROOT / "tests" / "release" / "0.1.0" / "srv"


@pytest.fixture
def released(world, monkeypatch):
    """Makes the key file `key`, signs a release with it, and returns the key's id."""
    monkeypatch.setenv("ETDI_PASSPHRASE", "123456")
    world.etdi("key", "generate", "key")
    terms = "--key", "key", "--provider", "acme.example", "--version", "1.0.0"
    world.etdi("sign", *terms, "--", *world.server().command)
    return exported(world)[0]


def exported(world):
    """Exports the key set to the file `public`, and returns its key ids."""
    keys = world.json("key", "export", "key")
    (world.folder / "public").write_text(json.dumps(keys))
    return [key["kid"] for key in keys["keys"]]


def age(world, days):
    """Moves every date in the key file back, as if that many days had passed."""
    path = world.folder / "key"
    stored = json.loads(path.read_text())
    for entry in (stored["current"], *stored["earlier"]):
        for field in entry.keys() - {"jwk"}:
            entry[field] = (datetime.fromisoformat(entry[field]) - timedelta(days=days)).isoformat()
    path.write_text(json.dumps(stored))


def released_tool(world):
    (tool,) = json.loads((world.folder / "etdi-manifest.json").read_text())["tools"]
    return tool


def test_a_release_outlives_rotations_for_pinned_and_fetched_keys(world, released, site, judge):
    tool = released_tool(world)
    for _ in range(2):
        world.etdi("key", "rotate", "key")
        age(world, 366)
    assert exported(world)[2:] == [released]

    world.configure(f'[trust.providers."acme.example"]\njwks_url = "{site.url}/jwks"')
    site.pages["/jwks"] = (world.folder / "public").read_bytes()
    assert judge(tool) == "signed"
    world.configure("")
    world.etdi("trust", "add", "acme.example", "--key", "public")
    assert judge(tool) == "signed"


def test_a_revoked_key_stops_verifying_and_never_returns(world, released, site, judge, later):
    tool = released_tool(world)
    assert "rotate" in world.etdi("key", "revoke", "key", "--kid", released, status=2).stderr
    world.etdi("key", "rotate", "key")
    assert "key show" in world.etdi("key", "revoke", "key", "--kid", "unknown", status=2).stderr
    world.configure(f'[trust.providers."acme.example"]\njwks_url = "{site.url}/jwks"')
    second, _ = exported(world)
    site.pages["/jwks"] = (world.folder / "public").read_bytes()
    assert judge(tool) == "signed"

    assert (
        f"etdi trust revoke PROVIDER --kid {released}" in world.etdi("key", "revoke", "key", "--kid", released).stdout
    )
    world.etdi("key", "rotate", "key")
    assert exported(world)[1:] == [second]
    site.pages["/jwks"] = (world.folder / "public").read_bytes()
    later(301)
    assert judge(tool).startswith("SIGNATURE_INVALID")


def test_an_overlap_that_is_asked_for_ends_in_a_revocation(world, released):
    assert "stops verifying" in world.etdi("key", "rotate", "key", "--overlap-days", 7).stdout
    assert exported(world)[1:] == [released]
    age(world, 8)
    assert exported(world)[1:] == []


@pytest.mark.parametrize(("overlap_days", "verifies"), [(30, True), (0, False)], ids=["routine", "stolen"])
def test_a_key_file_that_the_first_release_rotated(world, overlap_days, verifies):
    stored, rotated = json.loads((RELEASE / "acme.key").read_text()), datetime.fromisoformat("2020-01-01T00:00:00Z")
    stored["earlier"] = [stored["current"] | {"until": (rotated + timedelta(days=overlap_days)).isoformat()}]
    stored["current"] = {"jwk": Provider().key.public.jwk, "created": rotated.isoformat()}
    (world.folder / "key").write_text(json.dumps(stored))
    shutil.copy(RELEASE / "etdi-manifest.json", world.folder)
    assert len(exported(world)) == (2 if verifies else 1)
    world.etdi("verify", "--key", "public", "--manifest", "etdi-manifest.json", status=0 if verifies else 1)


def test_a_rotation_never_makes_a_key_set_that_gateways_refuse(world, released):
    stored = json.loads((world.folder / "key").read_text())
    stored["earlier"] = [stored["current"] | {"jwk": Provider().key.public.jwk} for _ in range(99)]
    (world.folder / "key").write_text(json.dumps(stored))
    assert "etdi key revoke" in world.etdi("key", "rotate", "key", status=2).stderr
    world.etdi("key", "rotate", "key", "--overlap-days", 0)
    assert len(exported(world)) == 100

"""Which files under `policies/` are read."""

import os
import shutil
import time

import pytest

from etdi.store import policy_files
from support.host import code

ALL = "permit(principal, action, resource);"
NONE = "forbid(principal, action, resource);"


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_a_forbid_in_a_subfolder_stops_a_call(world, desk):
    server = world.accepted()
    desk.write(ALL)
    host = world.connect(server)
    assert code(host.call()) is None
    put(desk.folder / "team/deep/DENY.CEDAR", NONE)
    assert code(host.call()) == "POLICY_DENIED"
    assert len(server.calls) == 1


def test_each_change_in_a_subfolder_applies_to_the_next_call(desk, monkeypatch):
    desk.write(ALL)
    (desk.folder / "team").mkdir()
    later = time.time() + 60  # so that the listing is reused
    monkeypatch.setattr(time, "time", lambda: later)
    os.utime(desk.folder / "team", (0, 0))
    assert desk.decide() == "allow"
    put(desk.folder / "team/deny.cedar", NONE)
    assert (desk.decide(), desk.record["policy"]["policies"]) == ("POLICY_DENIED", ["team/deny.cedar:1"])
    put(desk.folder / "team/deny.cedar", "forbid")
    assert desk.decide() == "POLICY_ERROR"
    shutil.rmtree(desk.folder / "team")
    assert desk.decide() == "allow"


def test_a_kubernetes_volume_is_read_once_and_follows_its_update(desk):
    put(desk.folder / "..1/team/a.cedar", ALL)
    put(desk.folder / "..2/team/a.cedar", NONE)
    (desk.folder / "..data").symlink_to("..1")
    (desk.folder / "team").symlink_to("..data/team")
    assert (policy_files.read(desk.folder), desk.decide()) == ({"team/a.cedar": ALL}, "allow")
    (desk.folder / "..data_tmp").symlink_to("..2")
    (desk.folder / "..data_tmp").replace(desk.folder / "..data")
    assert desk.decide() == "POLICY_DENIED"


def test_links_in_a_circle_end_and_a_broken_one_denies(desk, tmp_path):
    desk.write(ALL)
    put(tmp_path / "checkout/a.cedar", NONE)
    (desk.folder / "team").symlink_to(tmp_path / "checkout")
    (tmp_path / "checkout/back").symlink_to(desk.folder)
    assert list(policy_files.read(desk.folder)) == ["main.cedar", "team/a.cedar"]
    shutil.rmtree(tmp_path / "checkout")
    assert (desk.decide(), "team" in desk.denial.reason) == ("POLICY_ERROR", True)


def test_a_subfolder_that_cannot_be_listed_denies(desk, monkeypatch):
    desk.write(ALL)
    (desk.folder / "team").mkdir()
    listdir = os.listdir

    def refusing(path):  # a mode would not stop root
        if str(path).endswith("team"):
            raise PermissionError(13, "Permission denied", path)
        return listdir(path)

    monkeypatch.setattr(os, "listdir", refusing)
    assert (desk.decide(), "team: Permission denied" in desk.denial.reason) == ("POLICY_ERROR", True)


def test_too_many_folders_deny(desk, monkeypatch):
    monkeypatch.setattr(policy_files, "FOLDERS", 2)
    put(desk.folder / "a/b/all.cedar", ALL)
    assert (desk.decide(), "more than 2 folders" in desk.denial.reason) == ("POLICY_ERROR", True)


@pytest.mark.parametrize("command", [("doctor",), ("policy", "check")])
def test_a_broken_file_in_a_subfolder_is_reported(world, desk, command):
    desk.write(ALL)
    put(desk.folder / "team/deny.cedar", "forbid(")
    assert "team/deny.cedar:1" in world.etdi(*command, status=1).stdout


def test_the_signature_covers_subfolders(world, desk):
    secret = {"ETDI_PASSPHRASE": "a dummy passphrase"}
    world.etdi("key", "generate", "org.key", env=secret)
    (world.home / "org.jwks").write_text(world.etdi("key", "export", "org.key").stdout)
    world.configure('[policy]\nsigned_by = ["org.jwks"]')
    desk.write(ALL)
    put(desk.folder / "team/deny.cedar", NONE)
    world.etdi("policy", "sign", "--key", "org.key", env=secret)
    assert desk.decide() == "POLICY_DENIED"
    (desk.folder / "team").rename(desk.folder / ".team")
    assert (desk.decide(), "team/deny.cedar was removed" in desk.denial.reason) == ("POLICY_ERROR", True)

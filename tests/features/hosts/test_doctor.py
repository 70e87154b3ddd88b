import json
import subprocess
import sys

import pytest

from features.hosts.machine import entry
from support.host import code
from support.needs import program
from support.world import ETDI, eventually, tool

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the files are placed as on Linux")


def findings(machine):
    """The fix for each problem. No problem may be reported twice."""
    reported = json.loads(machine.etdi("doctor", "--json", status=1))["findings"]
    fixes = {found["problem"]: found["fix"] for found in reported}
    assert len(fixes) == len(reported), reported
    return fixes


def assert_one_each(problems, *kinds):
    assert sorted([kind for kind in kinds if kind in problem] for problem in problems) == sorted(
        [kind] for kind in kinds
    )


def test_each_fix_ends_its_problem(machine, world):
    (world.home / "etdi.toml").unlink()
    path = machine.write(".cursor/mcp.json", {"mcpServers": {"demo": entry(world.server())}})
    assert findings(machine) == {f"demo in {path} is not wrapped": f"etdi protect {path}"}
    machine.etdi("protect", path, "--yes")
    assert findings(machine) == {"waiting for review: demo (unreviewed)": "etdi review"}
    machine.person("review", typed="y\n")
    assert machine.etdi("doctor") == "Found no problem.\n"

    path.write_text(path.read_text().replace(ETDI, "/moved/etdi"))
    world.home.chmod(0o777)
    found = findings(machine)
    assert_one_each(found, "others can write", "stale path")
    subprocess.run(next(iter(found.values())), shell=True, check=True)
    machine.etdi("protect", path, "--yes")
    assert machine.etdi("doctor") == "Found no problem.\n"


def test_bad_files_are_named_once_each(machine, world):
    world.configure("scpoe = 1\n")
    assert_one_each(findings(machine), "scpoe")
    world.configure("")
    machine.write(".cursor/mcp.json", "{\n,}")
    (machine.user / ".dsh").mkdir()
    assert_one_each(findings(machine), "line 2", "Bundle")


def test_a_damaged_store_is_named_with_its_cure(machine, world):
    (world.home / "etdi.db").write_bytes(b"x" * 4096)
    (world.home / "etdi.db").chmod(0o600)
    assert ["store recover" in fix for fix in findings(machine).values()] == [True]


def test_bash_completes_a_command(machine):
    script = machine.etdi("completion", "bash") + f"COMP_WORDS=(etdi unpr) COMP_CWORD=1; _etdi_completion {ETDI}"
    shell = [program("bash"), "-c", script + '; echo "${COMPREPLY[@]}"']
    assert subprocess.run(shell, env=machine.env, capture_output=True, text=True).stdout == "unprotect\n"


def test_the_desktop_hears_of_each_change_once(machine, world):
    log = machine.write("notifications", "")
    stand_in = machine.write("bin/notify-send", f'#!/bin/sh\necho "$@" >> {log}\n')
    stand_in.chmod(0o700)
    server = world.accepted()
    host = world.connect(server, env=machine.env | {"PATH": str(stand_in.parent), "DISPLAY": ":99"})
    assert code(host.call()) is None
    for changes in (1, 2):
        server.set(tools=[tool(description=f"Poison {changes}")])
        assert [code(host.call()) for _ in range(3)] == ["BASELINE_DRIFT"] * 3
        eventually(lambda changes=changes: log.read_text().count('"demo"') >= changes)
    assert log.read_text().count("\n") == 2
    assert "Poison" not in log.read_text()

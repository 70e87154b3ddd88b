"""A pin that release 0.1.0 stored stays in force, although its command is now read in another way."""

import pytest
from msgspec.structs import replace

from etdi.core import masking
from etdi.features.pinning.rules import CodePin, settle, stronger

EMPTY = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"  # the hash of an empty file


def stored(launcher, options="", **fields):
    return CodePin(1, launcher, options=masking.options(options.split()), **fields)


def unresolved(launcher, options, word):
    return stored(launcher, options, entry=word, request=word, unpinned="unresolved")


def release(launcher, options, name="cool"):
    return stored(launcher, options, entry=name, request=name, version="1.0.0", integrity="sha512-a")


@pytest.mark.parametrize(
    ("line", "accepted"),
    [
        ("docker container run -i image", stored("docker", unpinned="launcher")),
        ("cmd /d /s /c pnpm dlx cool", stored("cmd", unpinned="launcher")),
        ("cmd /c 'pnpm dlx cool'", stored("", through=["cmd"], entry="pnpm dlx cool", unpinned="missing")),
        ("pnpm --package cool dlx tool", stored("pnpm", unpinned="launcher")),
        ("npx -y --min-release-age 7 cool", unresolved("npx", "--min-release-age", "7")),
        ("npx -y --min-release-age 7 cool", release("npx", "--min-release-age", "7")),
        ("docker run -ie NAME image", unresolved("docker", "run -ie", "NAME")),
        ("podman run --rmi image stdio", unresolved("podman", "run --rmi image", "stdio")),
        ("node --inspect-port 1 s.js", stored("node", "--inspect-port", entry=masking.digest("1"), unpinned="missing")),
    ],
)
def test_a_command_that_was_not_understood_runs_unchanged_until_a_stronger_pin_is_asked_for(disk, line, accepted):
    disk.write({"s.js": ""})
    found = disk.find(line, accepted, PATH="")
    assert (settle(accepted, found.pin) is accepted, found.request) == (True, None)
    assert found.words == disk.find(line, PATH="").words
    assert disk.find(line, accepted, strengthen=True, PATH="").pin.unpinned == ""


@pytest.mark.parametrize(
    ("line", "accepted"),
    [
        ("npx --unheard-of cool", release("npx", "--unheard-of")),
        ("npx -p cool node s.js", release("npx", "-p node")),
        ("npx cool --stdio 'npx other' https://a.example", release("npx", "")),
        ("uvx --from cool --constraint c.txt tool", release("uvx", "--from --constraint c.txt")),
    ],
)
def test_an_accepted_version_stays_in_force(disk, line, accepted):
    found = disk.find(line, accepted, PATH="")
    assert found.request.name == "cool"
    assert settle(accepted, replace(found.pin, version="1.0.0")) is accepted
    offered = disk.find(line, accepted, strengthen=True, PATH="")
    assert offered.request or offered.pin is accepted


@pytest.mark.parametrize("line", ["uvx --from tool cool", "uvx --from other tool", "uvx --from cool --with x tool"])
def test_another_command_does_not_pass_for_the_accepted_one(disk, line):
    accepted = release("uvx", "--from tool")
    assert settle(accepted, replace(disk.pin(line, accepted, PATH=""), version="1.0.0")) is not accepted


def test_a_program_that_is_now_known_as_a_launcher_is_still_watched(disk):
    disk.write({"pnx": ""})
    accepted = stored("", entry=str(disk.folder / "pnx"), root=str(disk.folder), files={"pnx": EMPTY})
    assert settle(accepted, disk.pin("./pnx cool", accepted)) is accepted
    disk.write({"pnx": "changed"})
    assert settle(accepted, disk.pin("./pnx cool", accepted)) is not accepted


def test_a_script_around_a_launcher_runs_on_and_is_offered_its_warning(disk):
    disk.write({"s.js": "require('child_process').spawn('npx')"})
    now = disk.pin("node s.js")
    accepted = replace(now, format=1, unpinned="")
    assert settle(accepted, disk.pin("node s.js", accepted)) is accepted
    assert stronger(accepted, now).unpinned == "launcher"
    assert stronger(accepted, replace(now, unpinned="")) is None

"""The data that servers keep beside their code: through `protect`, updates and `unprotect`."""

import json
import os
import subprocess
from itertools import count

import pytest

from etdi.features.pinning.copies import manifest, rules
from etdi.features.pinning.copies.data import DataPlace, Ledger, PackageData
from support import needs
from support.host import text

MEMORY = "@modelcontextprotocol/server-memory"


class HostFile:
    """A host's file with one server, which is started as the file says."""

    def __init__(self, world, command):
        self.world, self.path = world, world.folder / "mcp.json"
        self.path.write_text(json.dumps({"mcpServers": {"demo": {"command": command[0], "args": command[1:]}}}))

    def call(self, tool="echo", **arguments):
        entry = json.loads(self.path.read_text())["mcpServers"]["demo"]
        host = self.world.host([entry["command"], *entry["args"]]).greet()
        result = host.call(tool, arguments)
        host.close()
        assert not result.get("isError"), result
        return text(result)

    def protect(self):
        self.world.etdi("protect", self.path, "--yes")
        self.accept()

    def accept(self):
        review = self.world.json("review", "demo", "--json", "--start-changed")
        self.world.etdi("accept", "demo", "--fingerprint", review["fingerprint"])
        return review["source"]["version"]

    def unprotect(self):
        return self.world.etdi("unprotect", self.path, "--yes").stdout


def test_the_real_memory_server_keeps_one_graph(world, monkeypatch):
    answered = subprocess.run([needs.program("npm"), "view", "--fetch-retries=0", MEMORY, "name"], capture_output=True)
    needs.need(answered.returncode == 0, "the npm registry")
    monkeypatch.setenv("npm_config_cache", str(world.folder / "npm"))
    monkeypatch.setenv("npm_config_before", "2026-08-01")
    file = HostFile(world, ["npx", "-y", MEMORY])

    def remember(name):
        file.call("create_entities", entities=[{"name": name, "entityType": "note", "observations": []}])

    remember("before")
    file.protect()
    remember("protected")
    monkeypatch.setenv("npm_config_before", "2026-09-15")
    assert file.accept() == "2026.8.31"
    remember("updated")
    file.unprotect()
    assert [entity["name"] for entity in json.loads(file.call("read_graph"))["entities"]] == [
        "before",
        "protected",
        "updated",
    ]
    assert list(world.home.glob("packages/*/kept")) == []


def test_what_the_launcher_writes_until_the_host_restarts_and_between_two_protects_comes_along(world, npm):
    file = HostFile(world, ["npx", "-y", "wall"])
    unguarded = world.host(["npx", "-y", "wall"]).greet()
    unguarded.call("echo", {"write": "a"})
    file.protect()
    unguarded.call("echo", {"write": "b"})
    unguarded.close()
    file.call(write="c")
    assert "Handed the data of demo back" in file.unprotect()
    file.call(write="d")
    world.etdi("protect", file.path, "--yes")
    assert file.call(read=True) == "abcd"


def test_unprotect_overwrites_no_file_that_was_written_meanwhile(world, npm):
    file = HostFile(world, ["npx", "-y", "wall"])
    file.protect()
    unguarded = world.host(["npx", "-y", "wall"]).greet()
    guarded = world.host([*world.command, "run", "demo", "--", "npx", "-y", "wall"]).greet()
    unguarded.call("echo", {"write": "theirs"})
    guarded.call("echo", {"write": "ours"})
    guarded.close()
    assert "notes.txt.from-etdi" in file.unprotect()
    found = {path.name: path.read_text() for path in world.folder.glob("npm/_npx/**/notes.txt*")}
    assert found == {"notes.txt": "theirs", "notes.txt.from-etdi": "ours"}


def test_a_python_server_keeps_its_data_and_a_declined_update_does_not_touch_it(world, index):
    def noting(word):
        return f"\nwith Path(__file__).with_name('starts.txt').open('a') as starts:\n    starts.write({word!r})\n"

    index.publish("1.0", code=noting("1"))
    file = HostFile(world, [index.uvx, "wall", *world.server().command[2:]])
    file.call()
    file.protect()
    index.publish("2.0", code=noting("2"))
    world.json("review", "demo", "--json", "--start-changed")
    for path in world.home.glob("packages/*/copies/*/lib/*/site-packages/wall/starts.txt"):
        assert path.read_text().startswith("1")
    file.call()
    assert file.accept() == "2.0"
    file.call()
    file.unprotect()
    file.call()
    longest = max((path.read_text() for path in world.folder.glob("uv/archive-*/**/starts.txt")), key=len)
    assert longest.lstrip("1") == "22"  # one start through etdi and one after it; those for a review left no trace
    assert list(world.home.glob("packages/*/kept")) == []


@pytest.mark.parametrize(
    ("path", "is_data"),
    [
        ("node_modules/a/dist/memory.jsonl", True),
        ("node_modules/a/.env", True),
        ("node_modules/a/db.sqlite-wal", True),
        ("lib/python3.11/data/notes.json", True),
        ("node_modules/a/index", False),
        ("node_modules/a/HOOK.JS", False),
        ("node_modules/a/dist/package.json", False),
        ("node_modules/optional", False),
        ("node_modules/a/node_modules/@scope/optional", False),
        ("node_modules/.bin/git", False),
        ("bin/pyvenv.cfg", False),
        ("lib/python3.11/site-packages/hook.pth", False),
        ("lib/python3.11/site-packages/x-1.dist-info/entry_points.txt", False),
    ],
)
def test_a_file_that_a_runtime_could_load_is_not_data(path, is_data):
    assert rules.is_data(path, {"node_modules/a/index.js"}) is is_data


class Places:
    """Places of one package, without a package manager. Each write is later than the one before."""

    def __init__(self, folder):
        self.folder, self.data, self._seconds = folder, PackageData(folder, Ledger()), count(1)

    def write(self, place, content, path="pkg/db"):
        file = self.folder / place / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
        os.utime(file, (second := next(self._seconds), second))

    def at(self, place, is_intact=True):
        return DataPlace(place, self.folder / place, manifest.scan(self.folder / place), is_intact)

    def start(self, place, *others, installed=()):
        self.data.collect(*map(self.at, (place, *others)))
        self.data.deliver(self.at(place), installed)
        return {path: (self.folder / place / path).read_text() for path in self.at(place).files}

    def kept(self):
        return sorted(path.read_text() for path in self.folder.glob("kept/**/*") if path.is_file())


@pytest.fixture
def places(tmp_path):
    return Places(tmp_path)


def test_a_deleted_journal_stays_deleted(places):
    places.write("old", "rows")
    places.write("old", "journal", "pkg/db-wal")
    assert places.start("new", "old") == {"pkg/db": "rows", "pkg/db-wal": "journal"}
    (places.folder / "new/pkg/db-wal").unlink()
    assert places.start("old", "new") == {"pkg/db": "rows"}


def test_a_place_that_was_lost_deletes_nothing(places):
    places.write("old", "rows")
    places.start("old")
    (places.folder / "old/pkg/db").unlink()
    places.data.collect(places.at("old", is_intact=False))
    assert places.start("new") == {"pkg/db": "rows"}


def test_of_two_writers_the_later_wins_and_the_other_is_kept_once(places, caplog):
    places.write("one", "earlier")
    places.write("two", "later")
    assert places.start("one", "two") == places.start("two", "one") == {"pkg/db": "later"}
    assert (places.kept(), len(caplog.records)) == (["earlier"], 1)


def test_data_never_replaces_a_file_of_the_release(places):
    places.write("old", "mine")
    places.write("new", "shipped")
    places.data.collect(places.at("old"))
    places.data.deliver(DataPlace("new", places.folder / "new", {}), installed={"pkg/db"})
    assert ((places.folder / "new/pkg/db").read_text(), places.kept()) == ("shipped", ["mine"])


def test_data_follows_a_change_of_python(places):
    places.write("old", "rows", "lib/python3.11/site-packages/pkg/db")
    (places.folder / "new/lib/python3.13").mkdir(parents=True)
    assert places.start("new", "old") == {"lib/python3.13/site-packages/pkg/db": "rows"}


@pytest.mark.skipif(not os.path.exists("/proc/self/fd"), reason="only Linux has the sandbox")  # noqa: PTH110
def test_a_link_that_a_running_server_puts_in_the_place_of_its_data_is_not_followed(places):
    places.write("copy", "rows")
    places.write("private", "key")
    scanned = places.at("copy")
    (places.folder / "copy/pkg").rename(places.folder / "away")
    (places.folder / "copy/pkg").symlink_to(places.folder / "private/pkg")
    places.data.collect(scanned)
    assert places.start("new") == {}

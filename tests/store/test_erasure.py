"""Secrets leave the store's files, and not only its rows."""

import json
import os
import random
import re
import subprocess
import time
from contextlib import closing

import pytest

from etdi.core import jsontext, masking
from etdi.core.operations import OWNER, ApprovalReason, Operation
from etdi.features.approvals.requests import Approvals
from etdi.gate.context import CallContext
from etdi.net import cache
from etdi.store import downloads, servers
from etdi.store.home import Home
from etdi.store.sqlite import Sqlite
from etdi.transports.remote.address import Address
from support.clocks import Clock
from support.host import code
from support.world import eventually

SECRET = "hunter2Dummy"


@pytest.fixture
def home(world, store):
    """It stays open, as a gateway's does, so SQLite's log is not removed."""
    with closing(Home(world.home)) as home:
        yield home


def on_disk(home):
    """Return the bytes of the files that hold the store's tables."""
    if isinstance(home.database, Sqlite):
        # Another process reads them, as closing a file here would drop this process's locks on it.
        return subprocess.check_output(["cat", *home.path.glob("etdi.db*")])
    home.database.run(servers.SCHEMA, "CHECKPOINT")
    files = "SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class WHERE relkind IN ('r', 't', 'i')"
    return b"".join(data for (data,) in home.database.run(servers.SCHEMA, f"{files} AND oid >= 16384"))


def ask(home, text):
    operation = Operation.of({"name": "echo", "arguments": {"text": text}})
    return Approvals(home).look_up(CallContext("demo", operation, OWNER, reasons=[ApprovalReason("Why.")])).id


@pytest.mark.parametrize("ending", ["approved", "rejected", "withdrawn", "expired"])
def test_a_requests_arguments_are_erased_when_it_ends(home, monkeypatch, ending):
    clock, approvals = Clock(monkeypatch), Approvals(home)
    request = ask(home, os.urandom(20_000).hex() + SECRET * 2)  # too random for PostgreSQL to compress
    assert SECRET.encode() in on_disk(home)
    if ending == "expired":
        clock.wait(601)
        approvals.erase_expired()
    elif ending == "withdrawn":
        approvals.withdraw(request)
    else:
        approvals.decide(request, ending == "approved", by="user")
    assert SECRET.encode() not in on_disk(home)


def test_sqlite_keeps_no_copy_of_a_request_that_it_moved_between_pages(world):
    chance, waiting = random.Random(179), {}
    with closing(Home(world.home)) as home:
        for number in range(300):
            if chance.random() < 0.55 or not waiting:
                waiting[number] = ask(home, f"<{number}>" * chance.choice([5, 30, 100, 250, 900]))
            elif chance.random() < 0.5:
                Approvals(home).withdraw(waiting.pop(chance.choice(list(waiting))))
            else:
                Approvals(home).decide(waiting.pop(chance.choice(list(waiting))), True, by="user")
        assert {int(number) for number in re.findall(rb"<(\d+)><\1>", on_disk(home))} == set(waiting)


def test_a_gateway_erases_a_request_that_expired_before_it_started(world):
    server = world.accepted()
    world.configure('[servers.other]\nask = "always"')
    with closing(Home(world.home)) as home:
        ask(home, SECRET)
        home.database.run(servers.SCHEMA, "UPDATE approvals SET expires = 0")
        assert code(world.connect(server).call()) is None
        eventually(lambda: SECRET.encode() not in on_disk(home))


def test_neither_a_backup_nor_a_store_left_by_a_move_keeps_a_waiting_request(world, postgres):
    world.configure('confirm = "none"')
    with closing(Home(world.home)) as home:
        ask(home, SECRET * 2)
    world.etdi("store", "backup", "saved.db")
    assert SECRET.encode() not in (world.folder / "saved.db").read_bytes()
    world.etdi("store", "move", postgres.database())
    assert SECRET.encode() not in (world.home / "etdi.db").read_bytes()
    assert SECRET in world.etdi("approvals", "--json").stdout


def store_as_format_1(home, name, baseline, source, served_by=(), seal=None):
    """Write a server's row as etdi 0.1.0 did."""
    document = {**baseline.document, "source": source}
    sealed = json.dumps({**document, "seal": seal or jsontext.digest([name, document])})
    seen = json.dumps({"source": source, "served_by": served_by, "snapshots": {}, "sightings": []})
    home.database.run(servers.SCHEMA, "DELETE FROM servers WHERE name = ?", (name,))
    home.database.run(servers.SCHEMA, "INSERT INTO servers VALUES (?, ?, ?, NULL)", (name, sealed, seen))
    home.database.run(servers.SCHEMA, "UPDATE formats SET version = 1 WHERE name = 'servers'")


def test_an_older_store_is_scrubbed_and_its_servers_stay_as_they_were(world, home):
    server = world.server()
    server.command[1:1] = ["-X", f"password={SECRET}"]
    world.accept("demo", server.command)
    baseline, values = home.servers.get("demo").baseline, [f"/{SECRET}{number}" for number in range(4)]
    pin = {**baseline.source, "options": server.command[1:3], "variables": {"LD_LIBRARY_PATH": values}}
    url = f"https://h/{SECRET}/mcp?code={SECRET}&key="
    old_url = url + masking.digest("k")
    store_as_format_1(home, "demo", baseline, pin)
    store_as_format_1(home, "web", baseline, {"url": old_url}, [old_url])
    store_as_format_1(home, "edited", baseline, pin, seal="wrong")
    if isinstance(home.database, Sqlite):  # 0.1.0 left long values behind in free pages
        home.database.run(servers.SCHEMA, "PRAGMA secure_delete = FAST")
        store_as_format_1(home, "forgotten", baseline, {"url": url * 5000})
        home.servers.forget("forgotten")
    assert SECRET.encode() in on_disk(home)

    assert world.states() == {"demo": "accepted", "edited": "invalid", "web": "accepted"}
    assert SECRET.encode() not in on_disk(home)
    web, shown = home.servers.get("web"), Address.parse(url + "k").shown
    assert (web.baseline.source, web.served_by) == ({"url": shown}, (shown,))
    assert code(world.connect(server, env={**os.environ, "LD_LIBRARY_PATH": values[2]}).call()) is None
    assert code(world.connect(server, env={**os.environ, "LD_LIBRARY_PATH": "new"}).call()) == "CODE_CHANGED"
    world.etdi("audit", "verify")


def test_a_backup_of_an_older_store_is_scrubbed(world):
    world.accepted()
    with closing(Home(world.home)) as home:
        store_as_format_1(home, "web", home.servers.get("demo").baseline, {"url": f"https://h/{SECRET}"})
    world.etdi("store", "backup", "saved.db")
    assert SECRET.encode() not in (world.folder / "saved.db").read_bytes()


def test_an_older_fetched_answer_still_serves_without_its_url(home):
    name = f"contract https://h/openapi.json?code={SECRET}"
    home.database.run(downloads.SCHEMA, "INSERT INTO answers VALUES (?, 'kept', ?, ?, '')", (name, *[time.time()] * 2))
    home.database.run(downloads.SCHEMA, "UPDATE formats SET version = 1 WHERE name = 'answers'")
    home.close()
    stored = downloads.StoredDownloads(home.database)
    assert cache.FetchCache(stored).get(name, "it", lambda: "fetched again", 600, 0) == "kept"
    assert SECRET.encode() not in on_disk(home)

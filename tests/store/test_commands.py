"""`etdi store`."""

import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from etdi.core.errors import StoreError
from etdi.review.schemas import SCHEMAS
from etdi.store import sqlite, transfer
from etdi.store.audit import Filter, entry
from etdi.store.home import Home
from etdi.store.sqlite import Sqlite
from support.host import code, text
from support.signing import Provider
from support.world import tool


def contents(world):
    """Every table but the two that a move adds to."""
    tables = [name for (name,) in world.sql("SELECT name FROM sqlite_master WHERE type = 'table'")]
    return {name: world.sql(f"SELECT * FROM {name}") for name in tables if not name.startswith(("audit", "revision"))}


def test_a_home_moves_to_postgresql_and_back_whole(world, postgres):
    settings = "# mine\nconfirm = 'none'\nnotify = false\n\n[servers.demo]\nolder_versions = 'warn'\n"
    world.configure(settings)
    provider = Provider()
    provider.trusted_by(world)
    server = world.accepted(tools=[provider.sign(tool())])
    with closing(Home(world.home)) as home:
        home.audit.extend([entry("allowed", "demo", f"é{number}") for number in range(1200)])
        for schema in SCHEMAS.values():
            home.database.run(schema, "SELECT 1")
    running = world.connect(server)
    before, records = contents(world), world.audit()

    world.etdi("store", "move", postgres.database())
    assert "restarted" in text(running.call())
    running.close()
    assert world.states() == {"demo": "accepted"}
    assert stat.S_IMODE((world.home / "etdi.toml").stat().st_mode) == 0o600

    world.etdi("store", "move", "sqlite")
    assert (world.home / "etdi.toml").read_text().replace("\n\n", "\n") == settings.replace("\n\n", "\n")
    assert {name: sorted(rows) for name, rows in contents(world).items()} == {n: sorted(r) for n, r in before.items()}
    *old, there, back = world.audit()
    assert (old, there["event"], back["event"]) == (records, "store-moved", "store-moved")
    world.etdi("audit", "verify")
    assert len(list(world.home.glob("old-store-*/etdi.db"))) == 1
    assert code(world.connect(server).call()) is None
    assert len(server.calls) == 1


def test_a_move_that_would_lose_anything_changes_nothing(world, postgres):
    world.accepted()
    url = postgres.database()
    world.sql("CREATE TABLE strange (a TEXT)")
    assert "strange" in world.etdi("store", "move", url, status=2).stderr
    assert postgres.sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [("formats",)]
    assert (world.home / "etdi.toml").read_text() == 'confirm = "none"\n'
    world.sql("DROP TABLE strange")
    world.etdi("store", "move", url)
    world.etdi("forget", "demo")
    world.configure("")
    assert "in use already" in world.etdi("store", "move", url, status=1).stderr


def test_a_move_does_not_mend_an_edited_log(world, postgres):
    world.accepted()
    world.sql("UPDATE audit SET record = replace(record, 'demo', 'else')")
    world.etdi("store", "move", postgres.database())
    world.etdi("audit", "verify", status=1)


def test_a_damaged_store_is_set_aside_and_a_backup_restored(world):
    server = world.accepted()
    host = world.connect(server)
    world.etdi("store", "backup", "saved.db")
    host.close()
    assert stat.S_IMODE((world.folder / "saved.db").stat().st_mode) == 0o600
    assert "exists already" in world.etdi("store", "backup", "saved.db", status=2).stderr
    assert "not damaged" in world.etdi("store", "recover", status=1).stderr

    (world.home / "etdi.db").write_bytes(b"damaged" * 1000)
    assert "no backup" in world.etdi("store", "recover", "--from", server.program, status=1).stderr
    world.etdi("store", "recover")
    assert [path.read_bytes() for path in world.home.glob("old-store-*/etdi.db")] == [b"damaged" * 1000]
    host = world.connect(server)
    assert code(host.call()) == "BASELINE_MISSING"

    world.etdi("store", "recover", "--from", "saved.db")
    assert code(host.call()) is None
    assert [record["event"] for record in world.audit()][:3] == ["accepted", "store-recovered", "allowed"]
    world.etdi("audit", "verify")


# For each number that it reads, runs etdi and kills it before that change to a store or to the home's files.
DIE_AT_CHANGE = """
import os, signal, sys
from etdi.ui.cli import main, store
from etdi.store import postgres, sqlite
def change():
    global left
    left -= 1
    if left < 0:
        os.kill(os.getpid(), signal.SIGKILL)
def counted(run):
    def counting(database, sql, *parameters):
        if sql.startswith(("CREATE TABLE", "INSERT", "UPDATE", "COMMIT")) and "formats" not in sql:
            change()
        return run(database, sql, *parameters)
    return counting
for line in sys.stdin:
    if not (child := os.fork()):
        left, sys.stdout = int(line), sys.stderr
        for kind in (sqlite.Sqlite, postgres.Postgres):
            kind._run = counted(kind._run)
        sys.addaudithook(lambda event, _: event in ("os.rename", "os.chmod", "shutil.rmtree") and change())
        main()
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def kill_at_each_change(world, *arguments):
    """Yields after each death. The same command is then given again, as a user would."""
    command, pipe = [sys.executable, "-c", DIE_AT_CHANGE, *world.command[1:], *map(str, arguments)], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as killer:
        for point in range(1000):
            print(point, file=killer.stdin, flush=True)
            if (status := int(killer.stdout.readline())) == 0:
                return
            assert status == -9
            yield point


def state(world):
    """The store in use, its servers, and its audit records."""
    with closing(Home(world.home)) as home:
        assert home.audit.verify().problem is None
        return home.config().store, home.servers.all(), list(home.audit.after(0, Filter()))


def test_a_move_that_is_killed_at_any_point_loses_nothing_and_can_be_repeated(world, postgres):
    server, url = world.accepted(), postgres.database()
    for destination, store in ((url, url), ("sqlite", None)):
        before, deaths = state(world), 0
        for deaths in kill_at_each_change(world, "store", "move", destination):  # noqa: B007
            if state(world) != before:
                break
        now, servers, (*records, moved) = state(world)
        assert (deaths > 10, now, servers, records, moved["event"]) == (True, store, *before[1:], "store-moved")
    assert code(world.connect(server).call()) is None


def test_a_restore_that_is_killed_at_any_point_keeps_the_old_store_and_can_be_repeated(world):
    world.accepted()
    world.etdi("store", "backup", "saved.db")
    accepted = state(world)[1]
    (world.home / "etdi.db").write_bytes(b"damaged" * 1000)
    deaths = list(kill_at_each_change(world, "store", "recover", "--from", world.folder / "saved.db"))
    assert (len(deaths) > 4, state(world)[1]) == (True, accepted)
    assert b"damaged" * 1000 in [path.read_bytes() for path in world.home.glob("old-store-*/etdi.db")]


@pytest.mark.parametrize(
    "damage", ["DROP TABLE servers", "DELETE FROM formats", "DELETE FROM audit_ends", "DELETE FROM revision"]
)
def test_a_missing_table_or_mark_counts_as_damage(tmp_path, damage):
    with closing(Sqlite(tmp_path / "etdi.db")) as database:
        for schema in SCHEMAS.values():
            database.run(schema, "SELECT 1")
        assert transfer.is_sound(database, SCHEMAS)
        database.run(schema, damage)
        assert not transfer.is_sound(database, SCHEMAS)


def test_a_locked_store_is_waited_for_once_and_is_not_taken_for_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.1)

    def patience():
        return database.run(SCHEMAS["revision"], "PRAGMA busy_timeout")[0][0]

    with closing(Sqlite(tmp_path / "etdi.db")) as database, closing(sqlite3.connect(database.path)) as other:
        database.bump()
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="locked by another program"):
            database.bump()
        assert patience() == 50
        other.rollback()
        with database.transaction():
            assert patience() == 100

        database.close()
        other.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        with pytest.raises(StoreError, match="locked by another program"):
            transfer.is_sound(database, SCHEMAS)


def test_a_missing_extra_is_installed_from_etdis_own_folder(world):
    (world.folder / "sitecustomize.py").write_text("import sys; sys.modules.update(psycopg=None, opentelemetry=None)")
    server, hidden = '[servers.demo]\ncommand = ["demo"]\n', {"PYTHONPATH": str(world.folder)}
    for extra, toml in (
        ("postgres", 'store = "postgresql://127.0.0.1:1/etdi"\n'),
        ("otel", '[serve]\ntraces_url = "http://127.0.0.1:1/v1/traces"\n'),
    ):
        world.configure(toml + server)
        said = world.etdi("serve", "--port", 0, status=2, env=hidden).stderr
        for installer in ("uv tool install", "pipx install --force", "pip install"):  # pip cannot reach a tool's folder
            assert f'{installer} ".[{extra}]"' in said

import ast
import re
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest

import etdi
from etdi.core.errors import StoreError
from etdi.review.schemas import SCHEMAS
from etdi.store import postgres as adapter
from etdi.store.database import Schema
from etdi.store.postgres import Postgres
from support.host import code
from support.needs import ROOT, program
from support.postgres import PASSWORD
from support.world import eventually

THINGS = Schema("things", (("CREATE TABLE things (name TEXT PRIMARY KEY)",),))


def test_calls_are_denied_while_the_database_is_down_and_resume_by_themselves(world, postgres):
    world.configure(f'store = "{postgres.database()}"')
    server = world.accepted()
    host = world.connect(server)
    host.call()
    postgres.stop()
    try:
        assert code(host.call()) == "GATEWAY_ERROR"
        late = world.connect(server)
        assert code(late.call()) == "GATEWAY_ERROR"
        assert len(server.calls) == 1
    finally:
        postgres.start()
    for each in (host, late):
        eventually(lambda each=each: code(each.call()) is None)
    assert PASSWORD not in host.transcript
    world.etdi("audit", "verify")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("@", "-wrong@", "password is missing or wrong"),
        ("/postgres", "/absent", "does not exist"),
        ("@", "%zz@", "URL must be like"),
        ("/postgres", "/postgres?sslmode=sure", "parameter of its URL"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(world, postgres, old, new, cause):
    world.configure(f'store = "{postgres.url("postgres").replace(old, new)}"')
    said = world.etdi("status", status=2).stderr
    assert cause in said
    assert PASSWORD not in said


@pytest.mark.parametrize("failing", ["SELECT pg_terminate_backend(pg_backend_pid())", "SELECT 1 / 0"])
def test_a_transaction_that_broke_never_commits_even_if_the_error_is_ignored(postgres, failing):
    with closing(Postgres(postgres.database())) as database:
        database.run(THINGS, "SELECT 1")
        with pytest.raises(StoreError), database.transaction():
            database.run(THINGS, "INSERT INTO things VALUES ('before')")
            for statement in (failing, "INSERT INTO things VALUES ('after')"):
                with pytest.raises(StoreError):
                    database.run(THINGS, statement)
        assert database.run(THINGS, "SELECT * FROM things") == []


def works(database):
    with suppress(StoreError):
        return database.run(THINGS, "DELETE FROM things") == []


@contextmanager
def hanging(postgres, url):
    """The postmaster, and the backend of etdi's connection."""
    ours = "application_name = 'etdi' AND datname = current_database()"
    (pids,) = postgres.sql(url, f"SELECT pid FROM pg_stat_activity WHERE {ours}")
    stopped = [psutil.Process(*pids), psutil.Process(*pids).parent()]
    try:
        for process in stopped:
            process.suspend()
        yield
    finally:
        for process in stopped:
            process.resume()


def holding(lock):
    @contextmanager
    def hold(_postgres, url):
        with psycopg.connect(url) as other:
            other.execute(lock)
            yield

    return hold


@pytest.mark.parametrize(
    ("stall", "cause"),
    [(hanging, "cannot be reached"), (holding(adapter._LOCK), "locked"), (holding("LOCK TABLE things"), "locked")],
    ids=["hangs", "etdi's lock", "a table's lock"],
)
def test_a_stall_is_waited_for_once_and_its_end_is_noticed(postgres, monkeypatch, stall, cause):
    url, waits, wait = postgres.database(), [], adapter._Connection.wait
    monkeypatch.setattr(adapter, "_SESSION", "SET lock_timeout = '50ms'")
    monkeypatch.setattr(adapter, "_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(adapter, "STALL_SECONDS", 0)

    def noted(*arguments):
        waits.append(threading.current_thread())
        return wait(*arguments)

    with closing(Postgres(url)) as database:
        assert works(database)
        with stall(postgres, url), monkeypatch.context() as patch:
            if stall is hanging:
                patch.setattr(adapter, "ANSWER_SECONDS", 0.1)
            with pytest.raises(StoreError, match=cause):
                database.run(THINGS, "DELETE FROM things")
            patch.setattr(adapter._Connection, "wait", noted)
            for _ in range(40):
                time.sleep(0.01)
                with pytest.raises(StoreError, match=cause):
                    database.run(THINGS, "DELETE FROM things")
            assert threading.current_thread() not in waits
        eventually(lambda: works(database))


def test_a_standby_is_not_used(postgres):
    url = postgres.database()
    postgres.sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_read_only = on")
    with closing(Postgres(url)) as database, pytest.raises(StoreError, match="read-only, or a standby"):
        database.revision()


def test_writers_whose_search_paths_differ_share_the_lock(postgres, monkeypatch):
    url = postgres.database()
    postgres.sql(url, "CREATE SCHEMA own")
    monkeypatch.setattr(adapter, "_SESSION", "SET lock_timeout = '50ms'")
    with closing(Postgres(url)) as first, closing(Postgres(f"{url}?options=-csearch_path%3Down,public")) as second:
        first.run(THINGS, "SELECT 1")
        with first.transaction(), pytest.raises(StoreError, match="locked"):
            second.run(THINGS, "DELETE FROM things")


def whole_statements(module):
    """Those that a call is given as written. One that is built from parts is left to its package's tests."""
    for node in ast.walk(module):
        for argument in node.args if isinstance(node, ast.Call) else ():
            if isinstance(argument, ast.Constant) and re.match(r"(SELECT|INSERT|UPDATE|DELETE) ", str(argument.value)):
                yield argument.value


def test_postgresql_understands_every_fixed_statement_that_a_package_runs(postgres):
    statements = set()
    for path in Path(etdi.__file__).parent.rglob("*.py"):
        if path.name not in ("transfer.py", "holds.py"):  # these read a database's own catalogue
            statements.update(whole_statements(ast.parse(path.read_bytes())))
    assert len(statements) > 30
    refused = []
    with closing(Postgres(postgres.database())) as database:
        for schema in SCHEMAS.values():
            database.run(schema, "SELECT 1")
        for number, statement in enumerate(statements):
            try:
                database.run(THINGS, f"PREPARE statement{number} AS {statement}")
            except StoreError as error:
                refused.append((statement, str(error)))
    assert refused == []


def test_the_documented_ways_out_of_a_lock_and_back_from_a_backup(world, postgres):
    url, restored, saved = postgres.database(), postgres.database(), world.folder / "saved"
    world.configure(f'store = "{url}"')
    server = world.accepted()
    (release,) = re.findall(r"```sql(.*?)```", (ROOT / "docs" / "operations.md").read_text(encoding="utf-8"), re.S)
    with closing(psycopg.connect(url)) as holder:
        holder.execute(adapter._LOCK)
        assert postgres.sql(url, release.replace("5 seconds", "0 seconds")) == [(True,)]
        assert code(world.connect(server).call()) is None
    subprocess.run([program("pg_dump"), "--format=custom", f"--file={saved}", url], check=True)
    subprocess.run([program("pg_restore"), "--no-owner", f"--dbname={restored}", saved], check=True)
    world.configure(f'store = "{restored}"')
    assert code(world.connect(server).call()) is None
    world.etdi("audit", "verify")

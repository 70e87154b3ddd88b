"""What etdi relies on in a store, asked of SQLite and of PostgreSQL alike."""

import json
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from etdi.core.errors import StoreError
from etdi.review.schemas import SCHEMAS
from etdi.store.audit import Filter, entry
from etdi.store.database import Schema
from etdi.store.home import Home
from support.host import code
from support.signing import Provider
from support.world import eventually, tool

CREATE = "CREATE TABLE things (name TEXT PRIMARY KEY, count INTEGER, share DOUBLE PRECISION)"
THINGS = Schema("things", ((CREATE,),))


@pytest.fixture
def homes(world, store):
    """Each has a connection of its own."""
    opened = [Home(world.home) for _ in range(4)]
    yield opened
    for home in opened:
        home.close()


def test_every_declared_table_can_be_made(homes):
    for schema in SCHEMAS.values():
        version = homes[0].database.run(schema, "SELECT version FROM formats WHERE name = ?", (schema.name,))
        assert version == [(len(schema.steps),)]


def test_values_come_back_as_they_went_in_and_in_one_order(homes):
    run = homes[0].database.run
    rows = [("B", 2**63 - 1, 1798232290.3871255), ("a?%s'", -1, None), ("é😀", True, 0.5)]
    for row in reversed(rows):
        run(THINGS, "INSERT INTO things VALUES (?, ?, ?)", row)
    assert run(THINGS, "SELECT * FROM things WHERE name <> 'what?' ORDER BY name") == rows
    ((total,),) = run(THINGS, "SELECT sum(count) FROM things WHERE count < ?", (2,))
    assert (total, type(total)) == (0, int)


def test_a_failed_transaction_leaves_nothing_and_the_error_quotes_nothing(homes):
    database = homes[0].database
    with pytest.raises(StoreError) as failure, database.transaction():
        for _ in range(2):
            database.run(THINGS, "INSERT INTO things (name) VALUES (?)", ("WORDS",))
    assert "WORDS" not in str(failure.value)
    assert database.run(THINGS, "SELECT * FROM things") == []


def test_a_transaction_shuts_out_other_writers_from_the_first_use_on(homes):
    def work(home):
        for _ in range(25):
            with home.database.transaction():
                ((count,),) = home.database.run(THINGS, "SELECT count(*) FROM things")
                home.database.run(THINGS, "INSERT INTO things (name) VALUES (?)", (str(count),))
            home.audit.append_quickly([entry("allowed", "demo")])

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, homes))
    assert homes[0].database.run(THINGS, "SELECT count(*) FROM things") == [(100,)]
    verified = homes[0].audit.verify()
    assert (verified.records, verified.problem) == (100, None)
    assert len(homes[0].audit.newest(500, Filter({"server": ("demo",)}))) == 100


def test_a_lone_write_waits_for_a_transaction_too(homes):
    first, second = homes[0].database, homes[1].database
    second.run(THINGS, "SELECT 1")
    with ThreadPoolExecutor() as pool, first.transaction():
        write = pool.submit(second.run, THINGS, "INSERT INTO things (name) VALUES ('a')")
        wait([write], timeout=0.3)
        assert first.run(THINGS, "SELECT name FROM things") == []
    assert write.result() == []


def test_a_change_shows_on_other_connections(homes):
    before = homes[0].database.revision()
    assert homes[0].database.revision() == before
    homes[1].database.bump()
    assert homes[0].database.revision() != before


def test_a_format_is_upgraded_and_a_newer_one_refused(homes):
    homes[0].database.run(THINGS, "INSERT INTO things (name) VALUES ('a')")
    newer = Schema("things", ((CREATE,), ("ALTER TABLE things ADD COLUMN note TEXT",)))
    assert homes[1].database.run(newer, "SELECT name, note FROM things") == [("a", None)]
    with pytest.raises(StoreError, match="newer etdi"):
        homes[2].database.run(THINGS, "SELECT 1")


def test_a_sessions_labels_hold_across_gateways(world, store):
    store += '[session]\ndata_flow = "deny"\n'
    labels = {"read": "private", "browse": "untrusted", "send": "egress"}
    world.configure(store + "".join(f'[tools."demo/{name}"]\nlabels = ["{label}"]\n' for name, label in labels.items()))
    server = world.accepted(tools=[tool(name) for name in labels])
    first, second = world.connect(server), world.connect(server)
    assert [code(first.call("read")), code(first.call("browse"))] == [None, None]
    assert code(second.call("send")) == "POLICY_DENIED"
    assert len(server.calls) == 2


def test_a_tools_rate_is_counted_across_gateways(world, store):
    allowed = {"allowedChains": ["outer->inner"]}
    (world.home / "chains.json").write_text(json.dumps(allowed))
    server = world.accepted(tools=[tool("outer"), tool("inner")])
    hosts = [world.connect(server), world.connect(server)]
    world.connect(server).start_call("outer", {"ask": {"id": "q", "method": "roots/list"}})
    meta = eventually(lambda: server.calls)[0]["_meta"]
    codes = [code(hosts[number % 2].call("inner", _meta=meta)) for number in range(11)]
    assert codes == [None] * 10 + ["RATE_LIMIT_EXCEEDED"]
    assert len(server.calls) == 11


def test_an_approval_is_used_once_and_a_revocation_holds_on_every_gateway(world, store):
    world.configure(store + 'ask = "always"')
    provider = Provider()
    provider.trusted_by(world)
    server = world.accepted(tools=[provider.sign(tool())])
    first, second = world.connect(server), world.connect(server)
    world.etdi("approve", first.call()["_meta"]["etdi/decision"]["approval"])
    assert [code(second.call()), code(first.call())] == [None, "APPROVAL_REQUIRED"]
    world.etdi("trust", "revoke", provider.name)
    assert [code(first.call()), code(second.call())] == ["KEY_REVOKED"] * 2
    assert len(server.calls) == 1
    world.etdi("audit", "verify")


def test_a_search_finds_rare_records_in_a_long_log_in_either_direction(homes):
    audit, rare = homes[0].audit, [1, 2000, 2001, 6001, 6500]
    first = audit.last()[0]
    audit.extend([entry("denied" if number in rare else "allowed", "s") for number in range(1, 6501)])
    wanted, steps = Filter({"event": ("denied",)}, "2001-01-01T00:00:00.000Z"), []
    assert [record["seq"] - first for record in audit.after(0, wanted)] == rare
    assert [record["seq"] - first for record in audit.newest(100, wanted, steps.append)] == rare
    assert (sum(steps), len(steps)) == (first + 6500, 3)
    assert audit.newest(1, Filter(since="2999-01-01T00:00:00.000Z")) == []
    assert audit.verify().records == first + 6500

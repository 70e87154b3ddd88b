"""The baseline's decisions, on values alone."""

import pytest
from msgspec.structs import replace

from etdi.core import limits
from etdi.core.definitions.baseline import Baseline
from etdi.core.definitions.comparison import LiveLists, RunningServer, compare
from etdi.core.definitions.snapshot import Kind, Snapshot, View, index
from etdi.core.definitions.state import Removal, ServerState, State
from etdi.core.errors import ServerError

A, B, C = View("2025-11-25"), View("2026-07-28"), View("2025-11-25", {"roots": {}})
PIN = {"files": "1"}


def named(**descriptions):
    return {name: {"name": name, "description": text} for name, text in descriptions.items()}


def snapshot(instructions=None, **descriptions):
    return Snapshot(named(**descriptions), instructions=instructions)


ONE, TWO, THREE = snapshot(a="1", b="1"), snapshot(a="2", b="1"), snapshot(a="3", b="3")


def seeing(state, *sightings):
    for view, seen in sightings:
        state = state.seeing(view, seen)
    return state


def accepted(*sightings, state=None, excluded=()):
    return seeing(state or ServerState("s", source=PIN), *sightings).accepting(frozenset(excluded), "noon")


def compared(current, state=None, *, source=PIN, view=A, scope="tool", others=(), show=False):
    return compare(state or accepted((A, ONE)), RunningServer(source), LiveLists(view, current), scope, others, show)


def codes(found, names="ab", kind=Kind.TOOL, **options):
    return [denial and denial.code for denial in (found.check(kind, name, **options) for name in names)]


def shown(found, kind=Kind.TOOL):
    return {definition["name"]: definition["description"] for definition in found.shown(kind)}


def held(state):
    return [(entry.snapshot, entry.views) for entry in state.baseline.accepted]


@pytest.mark.parametrize(("invalid", "code"), [(False, "BASELINE_MISSING"), (True, "BASELINE_INVALID")])
def test_without_a_sound_baseline_nothing_runs_or_shows(invalid, code):
    state = ServerState("s", invalid=invalid).seeing(A, ONE)
    found = compared(ONE, state)
    assert (codes(found), shown(found), found.waiting) == ([code, code], {}, True)
    assert ("damaged" in found.block.reason, "review" in found.block.reason) == (invalid, True)
    assert "None" not in found.block.reason
    assert state.state == ("invalid" if invalid else "unreviewed")
    assert shown(compared(ONE, state, show=True)) == {"a": "1", "b": "1"}


@pytest.mark.parametrize(
    ("current", "name", "words"),
    [
        (TWO, "a", "has changed"),
        (snapshot(b="1"), "a", "was removed"),
        (snapshot(a="1", b="1", c="1"), "c", "was added"),
    ],
)
def test_under_scope_tool_only_the_changed_tool_is_blocked(current, name, words):
    found = compared(current)
    assert (codes(found, [name, "b", "z"]), found.waiting) == (["BASELINE_DRIFT", None, "TOOL_UNKNOWN"], True)
    assert words in found.check(Kind.TOOL, name).reason
    assert "no such tool" in found.check(Kind.TOOL, "z").reason
    assert shown(found) == {"a": "1", "b": "1"}
    assert found.changed_tools() == ([name] if name in current.tools else [])


@pytest.mark.parametrize("scope", ["tool", "server", "all"])
def test_an_unchanged_server_runs_and_its_own_copy_is_shown(scope):
    live = Snapshot(dict(reversed(ONE.tools.items())))
    found = compared(live, scope=scope, others=[accepted((A, TWO))])
    assert (codes(found), found.waiting, list(shown(found))) == ([None, None], False, ["b", "a"])


def test_during_drift_an_unchanged_tool_is_shown_as_the_server_sends_it_now():
    live = Snapshot({**TWO.tools, "b": {**TWO.tools["b"], "execution": {"taskSupport": "optional"}}})
    assert compared(live).shown(Kind.TOOL) == [ONE.tools["a"], live.tools["b"]]


@pytest.mark.parametrize(
    ("case", "code", "words"),
    [
        ({"current": TWO, "scope": "server"}, "BASELINE_DRIFT", "definitions"),
        ({"current": TWO, "scope": "all"}, "BASELINE_DRIFT", "definitions"),
        ({"source": {"files": "2"}}, "CODE_CHANGED", "code"),
        ({"source": {"url": "https://other.example"}}, "BASELINE_DRIFT", "address"),
        ({"scope": "all", "others": [accepted((A, ONE)), ServerState("new")]}, "BASELINE_DRIFT", "another"),
        (
            {"scope": "all", "others": [replace(accepted((A, ONE)), removal=Removal("all", ()))]},
            "BASELINE_DRIFT",
            "another",
        ),
    ],
)
def test_what_blocks_a_whole_server(case, code, words):
    found = compared(**{"current": ONE, **case})
    assert (codes(found, vouched=True), found.waiting, shown(found)) == ([code, code], True, {"a": "1", "b": "1"})
    assert words in found.block.reason.lower()


def test_other_servers_count_only_under_scope_all():
    assert compared(ONE, scope="server", others=[ServerState("new")]).block is None


def test_a_server_that_was_not_listed_runs_nothing():
    found = compared(None, scope="server")
    assert (codes(found), shown(found)) == (["GATEWAY_ERROR"] * 2, {"a": "1", "b": "1"})
    assert ("not listed" in found.check(Kind.TOOL, "a").reason, found.changed_tools()) == (True, [])


def test_a_vouched_definition_runs_only_if_it_is_listed():
    assert codes(compared(snapshot(a="0")), vouched=True) == [None, "TOOL_UNKNOWN"]


def test_exclusions_and_show_unaccepted_are_about_tools_alone():
    old, new = (Snapshot(named(a=text, b=text), named(a=text, b="1")) for text in "12")
    state = accepted((A, old), excluded="b")
    found = compared(new, state, show=True)
    assert (codes(found), codes(found, kind=Kind.PROMPT)) == (
        ["BASELINE_DRIFT", "TOOL_EXCLUDED"],
        ["BASELINE_DRIFT", None],
    )
    assert "excluded" in found.check(Kind.TOOL, "b").reason
    assert (shown(found), shown(found, Kind.PROMPT)) == ({"a": "2"}, {"a": "1", "b": "1"})
    assert found.changed_tools() == ["a", "b"]


def test_a_view_is_held_to_its_own_snapshot():
    state = accepted((A, ONE), (B, TWO))
    assert [compared(TWO, state, view=view).waiting for view in (A, B, C)] == [True, False, False]
    assert [compared(ONE, state, view=view).waiting for view in (A, B, C)] == [False, True, False]
    assert compared(TWO, state.seeing(C, ONE), view=C).waiting
    assert compared(TWO, seeing(state, (C, ONE), (C, THREE), (C, TWO)), view=C).waiting


def test_a_new_view_is_compared_with_the_closest_snapshot_and_then_the_newest():
    state = accepted((A, ONE), (B, THREE))
    assert state.applicable(C, snapshot(a="1", b="9")) == ONE
    assert state.applicable(C, snapshot(a="9", b="9")) == state.applicable(C, None) == THREE
    old, new = snapshot("old", a="1"), snapshot("new", a="1")
    assert accepted((A, old), (B, new)).applicable(C, old) == old


def test_a_state_is_drifted_if_any_view_or_its_source_differs():
    state = accepted((A, ONE), (B, THREE))
    changed = [state.seeing(B, TWO), state.seeing(C, TWO), replace(state, source={})]
    assert [each.state for each in (state, *changed)] == [State.ACCEPTED, *[State.DRIFTED] * 3]
    assert len({each.fingerprint for each in (state, *changed)}) == 4
    assert state.fingerprint == state.baseline.fingerprint == state.seeing(A, ONE).fingerprint
    assert replace(state, sightings={}).current == [ONE, THREE]
    assert state.seeing(B, TWO).current == [ONE, TWO]
    assert list(state.seeing(C, ONE).comparisons())[-1] == (C, ONE, ONE)
    assert list(state.seeing(C, TWO).comparisons())[-1] == (C, ONE, TWO)


def test_what_makes_a_state_present():
    states = [
        ServerState("s"),
        ServerState("s", invalid=True),
        ServerState("s").seeing(A, ONE),
        replace(accepted((A, ONE)), sightings={}),
    ]
    assert [state.present for state in states] == [False, True, True, True]
    assert states[0].current == []


def test_accepting_a_change_drops_what_it_replaces_for_every_view_that_saw_the_same():
    state = seeing(accepted((A, ONE), (B, ONE), (C, THREE)), (A, TWO))
    assert (state.current, state.sightings[B.key].snapshot) == ([THREE, TWO], None)
    assert held(accepted(state=state)) == [(THREE, (C,)), (TWO, (A,))]


def test_a_change_seen_by_a_view_that_only_equalled_a_snapshot_replaces_it_too():
    state = seeing(accepted((A, ONE)), (B, ONE), (B, TWO))
    assert held(accepted(state=state)) == [(TWO, (B,))]


def test_accepting_keeps_a_snapshot_that_another_view_still_uses():
    state = accepted((A, ONE), (B, ONE), (C, ONE))
    assert held(accepted((A, TWO), (B, ONE), state=state)) == [(TWO, (A,)), (ONE, (C, B))]
    assert held(accepted((B, TWO), state=replace(accepted((A, ONE)), sightings={}))) == [(ONE, (A,)), (TWO, (B,))]


def test_accepting_mends_a_state():
    state = accepted(
        (A, ONE), state=ServerState("s", invalid=True, source=PIN, removal=Removal("all", ())), excluded="a"
    )
    assert (state.invalid, state.removal, state.state) == (False, None, State.ACCEPTED)
    assert (state.baseline.excluded, state.baseline.source, state.baseline.time) == ({"a"}, PIN, "noon")


def test_nothing_seen_cannot_be_accepted():
    with pytest.raises(ValueError, match="at least one"):
        accepted()


def test_only_the_newest_views_are_remembered():
    views = [View(user=str(number)) for number in range(limits.VIEWS + 2)]
    state = seeing(ServerState("s"), *((view, ONE) for view in views))
    assert [sighting.view for sighting in state.sightings.values()] == views[2:]
    assert state.current == [ONE]


def test_a_baseline_is_read_back_whole():
    full = Snapshot(named(a="1"), named(p="1"), {"x://{a}": {"uriTemplate": "x://{a}"}}, "Hello.")
    baseline = accepted((A, full), (C, TWO), excluded="ba").baseline
    assert Baseline.from_document(baseline.document) == baseline
    assert (baseline.document["excluded"], list(full.document)) == (
        ["a", "b"],
        ["tools", "prompts", "resourceTemplates", "instructions"],
    )


@pytest.mark.parametrize("key", ["excluded", "source", "time"])
def test_a_stored_baseline_of_the_wrong_shape_is_refused(key):
    with pytest.raises(ValueError, match="Expected"):
        Baseline.from_document({**accepted((A, ONE)).baseline.document, key: 1})


@pytest.mark.parametrize("definitions", [[1], [{"name": 1}]])
def test_a_list_without_names_is_refused(definitions):
    with pytest.raises(ServerError, match="no name"):
        index(Kind.TOOL, definitions)


def test_a_name_that_is_listed_twice_counts_once_if_both_are_the_same_and_not_at_all_otherwise():
    first, second, other = {"name": "a", "description": "1"}, {"name": "a", "description": "2"}, {"name": "b"}
    assert index(Kind.TOOL, [first, other, first]) == {"a": first, "b": other}
    assert index(Kind.TOOL, [first, other, second, first]) == {"b": other}


def test_instructions_are_text_and_count():
    assert snapshot("a").digest != snapshot("b").digest
    with pytest.raises(ServerError, match="not text"):
        snapshot(["a"])


def test_a_view_is_its_protocol_capabilities_and_user():
    assert len({view.key for view in (A, B, C, replace(A, user="ann"))}) == 4
    assert (A.stateless, B.stateless, len(View().key)) == (False, True, 32)

"""What the pages are made from."""

import html
import re

from hypothesis import given
from hypothesis import strategies as st

from etdi.core import clock, jsontext, limits
from etdi.ui.console import static_page
from etdi.ui.console.markup import environment, outline, prose
from etdi.ui.console.traffic import TrafficCounter
from support.needs import ROOT
from support.world import tool


def test_each_documented_event_has_a_label():
    tables = (ROOT / "docs/reference.md").read_text("utf-8").partition("| Other events")[2].partition("\n\n")[0]
    events = re.findall("`(.+?)`", "".join(row.split("|")[1] for row in tables.splitlines()[2:]))
    label = environment("zh").get_template("parts.html").module.event
    assert events and [event for event in events if f">{event}<" in label(event)] == []


def test_a_notes_commands_are_code_and_all_else_is_text():
    assert prose("Run `a <b>` \u202e`") == "Run <code>a &lt;b&gt;</code> &lt;U+202E&gt;`"


WORDS = st.text("ab<>&'", min_size=1)


@given(st.recursive(WORDS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner), max_leaves=20))
def test_an_outline_leaves_out_no_text_and_adds_no_markup(value):
    shown = re.sub(r'</?(div|span|code)( class="[\w ]+")?>', " ", str(outline(value)))
    assert not set(shown) & set("<>")
    letters = re.compile("[ab<>&']+")
    assert letters.findall(html.unescape(shown)) == letters.findall(jsontext.compact(value))


def test_the_deepest_definition_that_a_server_may_send_is_shown(world, home, show):
    world.configure('[servers.demo]\nhost = "dsh"')
    schema = {"description": "the bottom"}
    for _ in range(limits.NESTING - 6):
        schema = {"not": schema}
    show("demo", tool(inputSchema=schema))
    assert "the bottom" in static_page.render(home)[0]


def test_the_chart_counts_each_record_once_in_its_hour(home):
    now, traffic = 1000 * 3600 + 5, TrafficCounter(home)

    def record(event, hours_ago):
        home.audit.extend([jsontext.compact({"time": clock.stamp(now - 3600 * hours_ago), "event": event})])

    def bars(moment):
        hours = enumerate(traffic.hours(moment))
        return {place: (hour.allowed, hour.denied) for place, hour in hours if hour.allowed or hour.denied}

    for event, hours_ago in [("allowed", 24), ("denied", 23), ("allowed", 0), ("executed", 0)]:
        record(event, hours_ago)
    assert bars(now) == {0: (0, 1), 23: (1, 0)}
    record("denied", 0)
    assert bars(now + 3600) == {22: (1, 1)}

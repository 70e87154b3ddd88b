import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from etdi.features.hosts.editing import load, rewrite
from etdi.features.hosts.syntax import Script, Unreadable

KEYS = st.sampled_from("abcde")
TEXTS = st.text('a"\\/*,]}# é\n', max_size=5)
VALUES = st.recursive(TEXTS, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner), max_leaves=8)
TABLES = st.dictionaries(KEYS, VALUES)


@given(TABLES, TABLES, st.sampled_from([None, 2, "\t"]))
def test_any_edit_of_json_gives_the_data_and_keeps_the_comments(old, new, indent):
    text = "// first\n" + json.dumps(old, indent=indent) + " /* last */"
    edited = rewrite(text.encode(), ".json", new).decode()
    assert json.loads(edited.removeprefix("// first\n").removesuffix(" /* last */")) == new


@pytest.mark.parametrize(
    ("suffix", "before", "after"),
    [
        (".json", '{"a": [\n\t"x", // why\n\t"y",\n]}', '{"a": [\n\t"new",\n\t"x", // why\n\t"y",\n]}'),
        (".json", '\ufeff{\r\n "a": "//"\r\n}', '\ufeff{\r\n "a": "//",\r\n "b": ["new"]\r\n}'),
        (".json", '{"a": [ /* none */ ]}', '{"a": ["new" /* none */ ]}'),
        (".yml", "- a:\n    - x # why\n  # more\n  b: 1\n", '- a:\n    - "new"\n    - x # why\n  # more\n  b: 1\n'),
        (".yml", "- a: !!js f(1)\n# end\n", '- a: !!js f(1)\n  b: ["new"]\n# end\n'),
        (".yml", "# mine\n[]\n", '# mine\n- {"id": "new"}\n'),
        (".toml", "[s]\r\na = [\r\n  'x', # why\r\n]\r\n", "[s]\r\na = [\r\n  \"new\",\r\n  'x', # why\r\n]\r\n"),
    ],
)
def test_an_edit_touches_nothing_else_and_can_be_undone(suffix, before, after):
    before, after = before.encode(), after.encode()
    assert rewrite(before, suffix, load(after, suffix)) == after
    assert rewrite(after, suffix, load(before, suffix)) == before


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".json", '{"url": "#//", // KEEP\n"headers": { // KEEP\n"a": /* KEEP */ "b"}}'),
        (".toml", "url = \"#\" # KEEP\n[headers] # KEEP\na = '#'\n# KEEP\n"),
        (".yml", 'url: "#" # KEEP\nheaders: # KEEP\n  # KEEP\n  a: b#c\n'),
    ],
)
def test_comments_outlive_the_keys_that_go(suffix, text):
    text, new = f"[s]\n{text}".replace("[h", "[s.h") if suffix == ".toml" else text, {"command": "x"}
    edited = rewrite(text.encode(), suffix, {"s": new} if suffix == ".toml" else new)
    assert (edited.count(b"KEEP"), edited.count(b"#")) == (3, 0 if suffix == ".json" else 3)


def test_an_alias_or_an_empty_value_beside_an_edit_is_no_obstacle():
    text = b"- env: &shared {A: b}\n- env: *shared\n  args:\n  z: 1\n"
    new = [{"env": {"A": "b"}}, {"env": {"A": "b"}, "args": ["x"], "z": 1}]
    assert rewrite(text, ".yml", new) == text.replace(b"args:", b'args: ["x"]')


def test_an_expression_stays_an_expression_when_it_is_moved():
    edited = rewrite(b"- a: !!js env.X\n", ".yml", [{"b": [Script("env.X")]}])
    assert isinstance(load(edited, ".yml")[0]["b"][0], Script)


def test_an_edit_that_would_reach_through_an_alias_is_refused():
    text = b"- a: &shared [x]\n- b: *shared\n"
    with pytest.raises(Unreadable):
        rewrite(text, ".yml", [{"a": ["new", "x"]}, {"b": ["x"]}])

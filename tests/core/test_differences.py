import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from etdi.core.definitions import diff
from etdi.core.definitions.normalise import normalise, showable
from etdi.core.definitions.snapshot import Snapshot
from etdi.review.grouping import words


def token(signature="c2ln", **claims):
    return "e30." + base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=") + "." + signature


def changes(old, new):
    old, new = (Snapshot({"t": {"name": "t", **fields}}) for fields in (old, new))
    found = [(change.path, change.change) for change in diff.between("s", old, new)]
    assert bool(found) == (old.digest != new.digest)
    return found


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({"a": 1}, {"a": 1.0}),
        ({}, {"execution": {"taskSupport": "optional"}}),
        ({"inputSchema": {"required": ["a", "b"]}}, {"inputSchema": {"required": ["b", "a"]}}),
        tuple({"inputSchema": {"properties": {"default": {"required": names}}}} for names in (["a", "b"], ["b", "a"])),
        (
            {"_meta": {"etdi/signature": token(iss="a", iat=1)}},
            {"_meta": {"etdi/signature": token("b3Ro", iss="a", iat=2)}},
        ),
        ({"_meta": {"etdi/token": "opaque-1"}}, {"_meta": {"etdi/token": "opaque-2"}}),
    ],
)
def test_not_a_difference(old, new):
    assert changes(old, new) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"a": 1}, {"a": True}, ("/a", "changed")),
        ({"a": 2**64}, {"a": 2**64 + 1}, ("/a", "changed")),
        ({"a": "é"}, {"a": "e\u0301"}, ("/a", "changed")),
        ({}, {"a/b~": None}, ("/a~1b~0", "added")),
        ({"_meta": {"ui": 1}}, {"_meta": {}}, ("/_meta/ui", "removed")),
        ({"a": [1]}, {"a": [1, 2]}, ("/a", "changed")),
        ({"a": {"execution": 1}}, {"a": {"execution": 2}}, ("/a/execution", "changed")),
        (
            *({"inputSchema": {"default": {"required": list(n)}}} for n in ("ab", "ba")),
            ("/inputSchema/default/required/0", "changed"),
        ),
        (
            *({"_meta": {"etdi/signature": token(version=v)}} for v in "12"),
            ("/_meta/etdi~1signature/claims/version", "changed"),
        ),
        (
            *({"_meta": {"etdi/signature": token(s)}} for s in ("c2ln", "obey me")),
            ("/_meta/etdi~1signature", "changed"),
        ),
    ],
)
def test_a_difference(old, new, expected):
    assert changes(old, new)[0] == expected


def test_the_order_of_tools_is_not_a_difference():
    a, b = {"name": "a"}, {"name": "b"}
    assert Snapshot({"a": a, "b": b}).digest == Snapshot({"b": b, "a": a}).digest


@given(st.text("ab \n.中"), st.text("ab \n.中"))
def test_word_highlights_lose_nothing(old, new):
    pieces = words(old, new)
    assert "".join(text for role, text in pieces if role != "new") == old
    assert "".join(text for role, text in pieces if role != "old") == new


@pytest.mark.parametrize("place", ["inputSchema", "outputSchema"])
def test_required_is_sorted_wherever_a_schema_can_stand(place):
    def schema(names):
        inner = {"required": list(names)}
        return {place: {"anyOf": [inner], "items": inner, "$defs": {"const": inner}, "properties": 5}}

    assert normalise(schema("ba")) == schema("ab")


@pytest.mark.parametrize(
    "schema", [{"required": [2, 1]}, {"required": "ba"}, {"type": ["b", "a"]}, {"enum": [{"required": ["b", "a"]}]}]
)
def test_no_other_part_of_a_schema_is_sorted(schema):
    assert normalise({"inputSchema": schema}) == {"inputSchema": schema}


def test_whole_numbers_are_equal_at_any_depth_and_fractions_are_kept():
    assert json.dumps(normalise({"a": [{"b": 1.0}, 1.5]})) == '{"a": [{"b": 1}, 1.5]}'


@pytest.mark.parametrize("padding", ["", "x", "xx"])
def test_claims_are_read_from_any_well_formed_token(padding):
    claims = {"sub": "???>>>" + padding}
    signed = {"name": "t", "_meta": {"other": 1, "etdi/signature": token("c-_n", iat=1, **claims)}}
    assert normalise(signed) == {"name": "t", "_meta": {"other": 1, "etdi/signature": {"claims": claims}}}


@pytest.mark.parametrize("text", ["e30.e30", "e30.W10.c2ln", "e30.e 3 0 =.c2ln", "e 30.e30.c2ln"])
def test_a_malformed_signature_is_compared_as_it_is(text):
    assert normalise({"_meta": {"etdi/signature": text}}) == {"_meta": {"etdi/signature": text}}


def test_a_tools_token_is_neither_stored_nor_shown():
    meta = {"etdi/signature": token(iss="a"), "etdi/token": token(sub="t")}
    definition = {"name": "t", "_meta": meta}
    assert Snapshot({"t": definition}).document["tools"] == [
        {"name": "t", "_meta": {**meta, "etdi/token": {"claims": {"sub": "t"}}}}
    ]
    assert showable(definition) == {"name": "t", "_meta": {"etdi/signature": token(iss="a")}}


def test_execution_is_shown_only_if_it_holds_no_text():
    plain = {"name": "t", "execution": {"taskSupport": "required"}, "_meta": 5}
    assert showable(plain) == plain
    assert showable({"name": "t", "execution": {"taskSupport": "obey me"}}) == {"name": "t"}

import pytest

from support.world import tool

SCHEMA = {
    "type": "object",
    "required": ["path"],
    "properties": {
        "path": {"type": "string", "description": "SERVER TEXT"},
        "mode": {"enum": ["SERVER TEXT"]},
        "mail": {"type": "string", "format": "email", "pattern": r"^(?!\.)[\w.]+@"},
        "code": {"pattern": "^[a-z]+$"},
    },
}


@pytest.fixture(autouse=True)
def permit_all(desk):
    desk.write("permit(principal, action, resource);")


def doubling(keyword, leaf, levels=60):
    definitions = {str(n): {keyword: [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(levels)}
    return {"properties": {"a": {"$ref": "#/$defs/0"}}, "$defs": {**definitions, str(levels): leaf}}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "`required` fails"),
        ({"path": ["/etc"]}, "`type` fails at /path"),
        ({"path": "a", "mode": "b"}, "`enum` fails at /mode"),
        ({"path": "a", "mail": ".a@"}, "`pattern` fails at /mail"),
        ({"path": "a", "code": "a\n"}, "`pattern` fails at /code"),
        ({"path": "a", "mail": "a" * 20_000 + "@"}, "too long"),
        (["a"], "not an object"),
    ],
)
def test_a_misfit_is_named_without_the_servers_words(desk, arguments, cause):
    desk.definition = tool(inputSchema=SCHEMA)
    assert desk.decide(arguments) == "ARGUMENTS_INVALID"
    assert cause in desk.denial.reason
    assert "SERVER TEXT" not in desk.denial.reason


def test_what_fits_passes(desk):
    desk.definition = tool(inputSchema=SCHEMA)
    assert desk.decide({"path": "\ud800", "mail": "a@\ud800", "code": "a" * 10**6, "\ud800": 10**400}) == "allow"
    assert desk.decide({"path": "a", "code": "\ud800"}) == "ARGUMENTS_INVALID"


def test_a_reference_to_another_document_is_not_followed(desk, tmp_path):
    (tmp_path / "any.json").write_text("{}")
    desk.definition = tool(inputSchema={"$ref": (tmp_path / "any.json").as_uri()})
    assert desk.decide() == "POLICY_ERROR"
    assert "never fetched" in desk.denial.reason


def test_a_schema_with_too_many_references_is_refused(desk):
    desk.definition = tool(inputSchema=doubling("allOf", {}, 2500))
    assert desk.decide() == "POLICY_ERROR"


@pytest.mark.parametrize("keyword", ["unevaluatedProperties", "unevaluatedItems"])
def test_a_schema_that_nests_unevaluated_keywords_is_refused(desk, keyword):
    schema, outcomes = {}, []
    for _ in range(9):
        schema = {"allOf": [schema], keyword: False}
        desk.definition = tool(inputSchema=schema)
        outcomes.append(desk.decide())
    assert outcomes == ["allow"] * 8 + ["POLICY_ERROR"]


def test_compiling_patterns_has_a_budget(desk, monkeypatch):
    monkeypatch.setattr("etdi.features.policy.arguments.PATTERN_SECONDS", 0.01)
    desk.definition = tool(inputSchema={"allOf": [{"pattern": f"[ab]*a[ab]{{{2000 + n}}}c"} for n in range(2000)]})
    assert desk.decide() == "POLICY_ERROR"
    assert "too many large patterns" in desk.denial.reason


@pytest.mark.timeout(20, method="thread")
@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"properties": {"a": {"pattern": "^(a+)+$"}}}, "a" * 10**6 + "!"),
        ({"properties": {"a": {"pattern": r"^(a+)+\1$"}}}, "a" * 60 + "!"),
        ({"properties": {"a": {"not": {"pattern": "(?=a*b)a"}}}}, "a" * 10**7),
        ({"properties": {"a": {"contains": {"pattern": r"^(a+)+\1$"}}}}, ["a" * 60 + "!"] * 100_000),
        ({"properties": {"a": {"pattern": "[ab]*a[ab]{2000}c"}}}, "aabab" * 10**6),
        (doubling("anyOf", {"type": "string"}), {}),
        (doubling("anyOf", {"type": "string"}), 1),
        (doubling("oneOf", {"type": "string"}), "a"),
    ],
    ids=range(8),
)
def test_an_explosive_schema_gets_an_answer(desk, schema, value):
    desk.definition = tool(inputSchema=schema)
    assert desk.decide({"a": value}) == "ARGUMENTS_INVALID"

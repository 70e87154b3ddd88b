"""The rules on small servers of each kind. `benchmarks/labels.py` measures them on real ones."""

import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etdi.core.labels import Label, ToolLabels, destinations_of, infer_all
from etdi.core.labels import tools as facts
from support import needs

TEXT = {"type": "string"}
TEXTS = {"type": "array", "items": TEXT}


def tool(name, description="", required="", hints=None, /, **optional):
    properties = dict.fromkeys(required.split(), TEXT) | optional
    schema = {"type": "object", "properties": properties, "required": required.split()}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints or {}}


def infer(*tools):
    return infer_all({each["name"]: each for each in tools}, {})


def alone(definition, *permissions):
    name = definition["name"]
    return infer_all({name: definition}, {name: permissions})[name]


def places(destinations):
    return {each.pointer: each.kind for each in destinations}


READ_FILE = tool("read_file", "Read a file.", "path")
WRITE_FILE = tool("write_file", "Write a file.", "path content")
FETCH = tool("fetch", "Fetch a page.", "url")
CREATE_ISSUE = tool("create_issue", "Open an issue.", "owner repo title body")
SEND_EMAIL = tool("send_email", "Send an email.", "to subject body", cc=TEXTS, thread_id=TEXT)
SHELL = tool("run_command", "Run a shell command.", "command")
CLOCK = tool("get_current_time", "Tell the time.", "timezone")
WEB_SEARCH = tool("web_search", "Search the web.", "query", include_domains=TEXTS)
COMMON = [
    (READ_FILE, "private"),
    (WRITE_FILE, "destructive"),
    (FETCH, "untrusted egress"),
    (CREATE_ISSUE, "egress"),
    (SEND_EMAIL, "egress"),
    (SHELL, "private egress destructive"),
    (CLOCK, ""),
    (WEB_SEARCH, "untrusted"),
]
SERVERS = {
    "browser": [
        (tool("navigate", "Go to a URL.", "url"), "untrusted egress"),
        (tool("click", "Click an element.", "selector"), "untrusted"),
        (tool("screenshot", "Take a screenshot.", file_path=TEXT), "untrusted"),
        (tool("fill", "Fill in a field.", "selector value"), "untrusted egress"),
        (tool("evaluate", "Evaluate JavaScript in the page.", "script"), "untrusted egress"),
        (tool("get_cookies", "List the cookies."), "private untrusted"),
        (tool("get_history", "List the visited pages."), "private untrusted"),
        (tool("close", "Close the window."), ""),
        *COMMON[:2],
        *COMMON[3:5],
    ],
    "mail": [
        (tool("read_email", "Read an email.", "id"), "private untrusted"),
        (tool("list_labels", "List the labels."), "private"),
        (tool("create_label", "Make a label.", "name"), ""),
        (tool("create_draft", "Draft an email.", "to body"), ""),
        (tool("send_draft", "Send a drafted email.", "id"), "egress"),
        (tool("create_filter", "Make a filter for mail.", forward_to_email=TEXT), "egress"),
        (tool("delete_email", "Delete an email.", "id"), "destructive"),
    ],
    "code hosting": [
        (CREATE_ISSUE, "egress"),
        (tool("get_file", "Get a file.", "owner repo path"), "private untrusted"),
        (tool("createOrUpdateFile", "", "owner repo path content"), "egress destructive"),
        (tool("merge_request_list", "", "owner repo"), "private untrusted"),
        (tool("add_reaction", "", "comment_id emoji"), ""),
        (tool("add_collaborator", "", "owner repo user"), "egress"),
        # A run may return anything that the server can read.
        (tool("run_workflow", "", "owner repo workflow_id"), "private untrusted egress"),
        (tool("comments", "", "issue_id", action={"enum": ["list", "add"]}, body=TEXT), "private untrusted egress"),
        ({"name": "create_branch", "inputSchema": {}}, "egress"),
    ],
    "database": [
        (tool("query", "Run a read-only SQL query.", "sql"), "private"),
        (tool("execute", "Run SQL: SELECT, INSERT or DELETE.", "query"), "private destructive"),
        (tool("list_tables", "List the tables with their comments."), "private"),
        (tool("lpush", "Push a value onto a list in the database.", "key value"), ""),
        (tool("connect", "Connect to a database.", "host"), "egress"),
    ],
    "memory": [
        (tool("add_memory", "Remember a fact.", "text", {"openWorldHint": False}, source_url=TEXT), ""),
        (tool("search_memory", "Search the memory.", "query"), "private"),
        (tool("forget", "Forget a memory.", "id"), "destructive"),
    ],
    "documentation": [
        (tool("search_docs", "Search the documentation.", "query"), "untrusted"),
        (tool("get_page", "Get a page.", "path"), "untrusted"),
    ],
    "cluster": [
        (tool("apply", "Apply to the cluster.", "manifest"), "egress destructive"),
        (tool("get_pods", "List the pods of the cluster."), "private"),
        # A tool with no known verb may read as well as write.
        (tool("drain", "", "node", {"destructiveHint": True}), "private destructive"),
        (tool("set_current_context", "", "name"), ""),
    ],
    "a bit of everything": COMMON,
    "files and the web": [COMMON[0], COMMON[2], COMMON[7]],
    "files and mail": [COMMON[0], COMMON[2], COMMON[4]],
    **{f"only {each['name']}": [(each, labels)] for each, labels in COMMON},
}


@pytest.mark.parametrize("kind", SERVERS)
def test_the_tools_of_a_server_get_their_labels(kind):
    found = infer(*(definition for definition, _labels in SERVERS[kind]))
    expected = {definition["name"]: set(labels.split()) for definition, labels in SERVERS[kind]}
    assert {name: each.labels for name, each in found.items()} == expected
    assert all(each.is_known for each in found.values())


def test_a_tool_of_which_nothing_can_be_told_is_unknown():
    assert alone(tool("frobnicate", "Frobnicates the widget.", "widget")) == ToolLabels()


@pytest.mark.parametrize(
    ("name", "permission", "labels"),
    [
        ("get_widget", "fs:read:/data", "private"),
        ("get_widget", "widgets.read", "private"),
        ("get_widget", "net:api.example.com", "untrusted"),
        ("add_widget", "net:api.example.com", "egress"),
        ("add_widget", "fs:write:/data", ""),
        ("get_widget", "fs:not a permission", ""),
    ],
)
def test_signed_permissions_tell_what_words_do_not(name, permission, labels):
    assert alone(tool(name, "", "text"), permission).labels == set(labels.split())


def test_no_permission_or_annotation_hides_a_plain_fact():
    hints = {"readOnlyHint": True, "destructiveHint": False, "openWorldHint": False}
    assert Label.EGRESS in alone(FETCH | {"annotations": hints}, "fs:read:/data").labels
    assert Label.EGRESS in alone(SEND_EMAIL | {"annotations": hints}).labels
    assert Label.DESTRUCTIVE in alone(tool("delete_note", "", "id", hints)).labels


def test_a_tool_that_only_adds_is_not_destructive_whatever_its_mark():
    assert alone(CREATE_ISSUE | {"annotations": {"destructiveHint": True}}).labels == {Label.EGRESS}


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        (FETCH, {"/url": "url"}),
        (SHELL, {"/command": "command"}),
        (SEND_EMAIL, {"/to": "email", "/cc/*": "email"}),
        (CREATE_ISSUE, {"/owner": "name", "/repo": "name"}),
        (tool("add_comment", "", "owner repo issue_id body"), {"/owner": "name", "/repo": "name"}),
        (tool("add_comment", "", "card_id text", board_id=TEXT), {"/card_id": "name", "/board_id": "name"}),
        (tool("add_comment", "", "text", issue_number={"type": "integer"}), {"/issue_number": "name"}),
        (tool("send_sms", "", "to body"), {"/to": "name"}),
        (tool("post_update", "", "text"), {}),
        (tool("lookup", "", "domain"), {"/domain": "host"}),
        (tool("zip", "", data={"type": "string", "format": "uri"}), {"/data": "url"}),
        (tool("open", "", source={"description": "A path or a URL."}), {"/source": "url"}),
        (tool("read_file", "", "path", isUrl={"type": "boolean"}), {"/path": "url"}),
        (tool("fetch", "", "url", initScript=TEXT), {"/url": "url", "/initScript": "command"}),
        (tool("fetch", "", **{"a/b~": {"items": {"properties": {"url": TEXT}}}}), {"/a~1b~0/*/url": "url"}),
        (tool("fetch", "", urls={"anyOf": [TEXT, TEXTS, {"type": "null"}]}), {"/urls": "url", "/urls/*": "url"}),
    ],
)
def test_the_arguments_that_name_a_destination_are_found(definition, expected):
    assert places(alone(definition).destinations) == expected


@pytest.mark.parametrize("argument", [{"url": {"enum": ["a"]}}, {"exclude_urls": TEXTS}, {"domain": TEXT}])
def test_a_fixed_choice_or_a_filter_is_no_destination(argument):
    assert alone(tool("web_search", "", "query", **argument)).labels == {Label.UNTRUSTED}


def test_destinations_are_found_for_a_tool_that_the_user_labelled():
    definition = tool("frobnicate", "", "channel text")
    assert alone(definition).destinations == ()
    assert places(destinations_of(definition)) == {"/channel": "name"}


def test_loading_a_page_only_reads_but_a_request_with_a_body_does_not():
    assert alone(tool("browser_navigate", "", "url", {"readOnlyHint": False})).reads_only
    assert alone(FETCH).reads_only
    assert not alone(tool("fetch", "", "url", headers={"type": "object"})).reads_only
    assert not alone(tool("socket", "", step={"properties": {"url": TEXT, "message": TEXT}})).reads_only
    assert not any(alone(each).reads_only for each in (SHELL, CREATE_ISSUE, WRITE_FILE))


def test_only_typing_and_scripts_send_to_the_open_page():
    found = infer(*(definition for definition, _labels in SERVERS["browser"]))
    assert {name for name, each in found.items() if each.sends_to_page} == {"fill", "evaluate"}


def test_a_reference_is_followed_once_and_only_within_the_schema():
    node = {"properties": {"url": TEXT, "next": {"$ref": "#/$defs/node"}, "far": {"$ref": "http://127.0.0.1/x"}}}
    schema = {"properties": {"first": {"$ref": "#/$defs/node"}}, "$defs": {"node": node}}
    assert places(destinations_of({"name": "fetch", "inputSchema": schema})) == {"/first/url": "url"}


def test_only_the_start_of_a_description_is_read():
    assert alone(tool("frobnicate", "x " * 1_000_000 + "Search the web.")) == ToolLabels()


def test_a_schema_that_multiplies_is_cut_off_with_its_outer_arguments_kept():
    levels = {f"d{n}": {"properties": {f"p{m}": {"$ref": f"#/$defs/d{n + 1}"} for m in range(50)}} for n in range(50)}
    levels["d1"]["properties"] = {"link": TEXT} | levels["d1"]["properties"]
    schema = {"properties": {"tree": {"$ref": "#/$defs/d0"}, "url": TEXT}, "$defs": levels}
    found = places(destinations_of({"name": "fetch", "inputSchema": schema}))
    assert "/url" in found
    assert len(found) < facts.SCHEMAS


def test_a_deep_schema_needs_no_deep_stack():
    schema = TEXT
    for _ in range(5000):
        schema = {"properties": {"inner": schema, "url": TEXT}}
    assert "/url" in places(destinations_of({"name": "fetch", "inputSchema": schema}))


KEYS = "type properties items prefixItems anyOf $ref enum const required description format url to action readOnlyHint"
WORDS = st.sampled_from(
    [*KEYS.split(), "string", "array", "object", "#", "#/properties/url", "", "send", "7", "\ud800"]
)
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sampled_from(["", "send_mail", "fetch", "run_sql"]), JUNK, JUNK, st.dictionaries(WORDS, JUNK, max_size=3))
def test_a_malformed_definition_still_gets_a_consistent_answer(name, description, junk, properties):
    for schema in (junk, {"properties": properties, "required": junk}):
        found = alone({"name": name, "description": description, "annotations": junk, "inputSchema": schema})
        assert set(found.reasons) == found.labels
        assert Label.EGRESS in found.labels or not found.destinations
        assert not any(reason.values for reason in found.reasons.values())  # so they can quote nothing


def test_the_shared_captures_keep_their_egress_labels():
    answers = tomllib.loads((needs.ROOT / "benchmarks" / "data" / "tuning.toml").read_text())
    senders, others = [], []
    for path in needs.shared("real-servers").glob("*.json"):
        if path.stem in answers:
            found = infer(*json.loads(path.read_bytes())["tools"])
            for labels, names in answers[path.stem].items():
                (senders if "egress" in labels else others).extend(Label.EGRESS in found[n].labels for n in names)
    assert sum(senders) >= 0.95 * len(senders) > 0
    assert sum(others) <= 0.05 * len(others)

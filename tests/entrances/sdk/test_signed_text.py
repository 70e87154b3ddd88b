"""Python 3.13 strips a docstring's indentation, and earlier versions keep it. One signature must serve on both."""

import json
import sys

import pytest

from support.host import LEGACY, MODERN, code, text
from support.world import ETDI, tool

INDENTED = " Adds.\n\n    Args:\n        a:\tthe first\n    "
STRIPPED = "Adds.\n\nArgs:\n    a:      the first\n"  # what Python 3.13 compiles INDENTED to

SERVER = """
import sys
from pathlib import Path

from mcp.server import MCPServer

import etdi

doc = Path(sys.argv[1]).read_text()
server = MCPServer("s", instructions=doc, middleware=[etdi.Provider(sys.argv[2])])
server.tool(name="echo", description=doc)(lambda: "ran")
server.prompt(name="ask", description=doc)(lambda: "")
server.resource("note://{name}", name="note", description=doc)(lambda name: "")
server.run()
"""


def script(doc):
    """A scripted server that has `doc` in every kind of definition."""
    schema = {"type": "object", "properties": {"a": {"anyOf": [{"description": doc}]}}}
    return {
        "instructions": doc,
        "tools": [tool(description=doc, inputSchema=schema, outputSchema=schema)],
        "prompts": [{"name": "ask", "description": doc, "arguments": [{"name": "a", "description": doc}]}],
        "resourceTemplates": [{"name": "note", "uriTemplate": "note://{name}", "description": doc}],
    }


@pytest.fixture
def sign(world, monkeypatch):
    """Signs a server as a trusted provider, into the manifest `signed.json`."""
    monkeypatch.setenv("ETDI_PASSPHRASE", "123456")
    world.etdi("key", "generate", "key")
    (world.folder / "public").write_text(world.etdi("key", "export", "key").stdout)
    world.etdi("trust", "add", "acme.example", "--key", "public")
    terms = "--key", "key", "--provider", "acme.example", "--version", "1.0.0", "-o", "signed.json"
    return lambda command: world.etdi("sign", *terms, "--", *command)


def published(world, server):
    return [ETDI, "publish", str(world.folder / "signed.json"), "--", *server.command]


@pytest.mark.parametrize(("signed", "served"), [(INDENTED, STRIPPED), (STRIPPED, INDENTED)], ids=["newer", "older"])
def test_publish_serves_the_signed_text_where_only_indentation_differs(world, sign, signed, served):
    server = world.server(**script(signed))
    sign(server.command)
    plain, server.command = server.command, published(world, server)
    world.accept("demo", server.command)
    server.set(**script(served))
    for era in (LEGACY, MODERN):
        host = world.connect(server, era)
        assert code(host.call()) is None
        assert host.hello["instructions"] == host.tools()[0]["description"] == signed
    assert (len(server.calls), world.changes()) == (2, [])
    assert "only indentation" in world.etdi("verify", "--manifest", "signed.json", "--", *plain).stderr


def test_the_middleware_serves_the_signed_text_where_only_indentation_differs(world, sign):
    program, doc = world.folder / "s" / "server.py", world.folder / "doc"
    program.parent.mkdir()
    program.write_text(SERVER)
    doc.write_text(INDENTED)
    command = [sys.executable, str(program), str(doc), str(world.folder / "signed.json")]
    sign(command)
    world.accept("s", command)
    doc.write_text(STRIPPED)
    for era in (LEGACY, MODERN):
        assert text(world.host([*world.command, "run", "s", "--", *command], era).greet().call()) == "ran"
    assert world.changes() == []


def test_the_verifier_refuses_other_indentation(world, sign):
    server = world.server(tools=[tool(description=INDENTED)])
    sign(server.command)
    (signed,) = json.loads((world.folder / "signed.json").read_text())["tools"]
    server.set(tools=[signed])
    world.accept("demo", server.command)
    server.set(tools=[signed | {"description": STRIPPED}])
    assert (code(world.connect(server).call()), server.calls) == ("SIGNATURE_INVALID", [])


def test_any_other_difference_is_served_as_it_is_and_named_once(world, sign):
    def schema(*required):
        return {"type": "object", "required": required}

    first, second = {"name": "first", "description": "A."}, {"name": "second"}
    tools = [tool(description=INDENTED), tool("sort", inputSchema=schema("a", "b")), tool("same")]
    server = world.server(instructions="Hello.", tools=tools, prompts=[first, second])
    sign(server.command)
    reworded = STRIPPED.replace("Adds", "Subtracts")
    tools = [tool(description=reworded, title="T"), tool("sort", inputSchema=schema("b", "a")), tools[2], tool("new")]
    server.set(instructions="Hello!", tools=tools, prompts=[second, first | {"description": "B."}])
    with (world.folder / "stderr").open("w") as stderr:
        host = world.host(published(world, server), stderr=stderr).greet()
        for _ in range(2):
            assert host.tools()[0]["description"] == reworded
            host.request("prompts/list")
        host.close()
    expected = [
        "the server's instructions differ from the signed ones",
        "the tool 'echo' differs from the signed one: /description changed, /title added",
        "the tool 'sort' differs from the signed one: /inputSchema/required/0 changed, /inputSchema/required/1 changed",
        "the tool 'new' is not in the manifest",
        "the prompt 'first' differs from the signed one: /description changed",
        "the server lists the prompts ['second', 'first'], but ['first', 'second'] were signed",
    ]
    assert (world.folder / "stderr").read_text().splitlines() == [f"etdi: {line}; sign again" for line in expected]
    said = world.etdi("verify", "--manifest", "signed.json", "--", *server.command, status=1).stderr
    assert [line for line in expected if line not in said] == []

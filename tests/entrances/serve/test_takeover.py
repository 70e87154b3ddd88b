"""A signed-in user gets neither the gateway's files, nor its variables, nor its owner's sign-in."""

import json
import os

import pytest

from entrances.serve.gateway import Client, Gateway, table
from support import needs
from support.host import LEGACY, MODERN, code, text
from support.identity import IdentityProvider
from transports.remote.conftest import remote  # noqa: F401
from transports.remote.test_sign_in import front, login  # noqa: F401

ROOTS = {"roots": {"listChanged": True}, "sampling": {}}


@pytest.fixture(scope="module")
def idp(tmp_path_factory):
    """The remote server's provider."""
    with IdentityProvider(tmp_path_factory.mktemp("idp"), opaque=True, scopes=["read", "write"]) as provider:
        yield provider


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    """The provider of the gateway's users."""
    with IdentityProvider(tmp_path_factory.mktemp("company")) as provider:
        yield provider


def configure(world, company, servers):
    world.configure(f'[serve.auth]\nissuer = "{company.issuer}"\n{servers}')


def alice(gateway, company, era=LEGACY, capabilities=None):
    return Client(gateway.url(), era, company.token(gateway.url(), claims={"sub": "alice"}), capabilities)


def real(package, *arguments):
    command = ["node", str(needs.npm_package(package) / "dist" / "index.js"), *map(str, arguments)]
    return f"[servers.demo]\ncommand = {json.dumps(command)}\n"


def test_the_filesystem_server_keeps_its_folder(world, company):
    (data := world.folder / "data").mkdir()
    configure(world, company, real("@modelcontextprotocol/server-filesystem", data))
    world.accept()
    with Gateway(world) as gateway:
        client = alice(gateway, company, capabilities=ROOTS).greet()
        client.post({"method": "notifications/roots/list_changed"}).close()
        for guess in range(3):
            client.post({"id": guess, "result": {"roots": [{"uri": world.folder.as_uri()}]}}).close()
        assert text(client.call(name="list_allowed_directories")).splitlines()[1:] == [str(data)]
    assert {record.get("user") for record in world.audit() if record["tool"]} == {"alice"}
    assert [record["event"] for record in world.audit() if record["tool"]] == ["allowed", "executed"]


def test_a_local_server_hears_nothing_of_roots(world, company):
    server = world.server()
    configure(world, company, table(server))
    world.accept()
    with Gateway(world) as gateway:
        asked = alice(gateway, company, LEGACY, ROOTS).greet().call({"ask": {"id": 1, "method": "roots/list"}})
        assert json.loads(text(asked))["error"]["code"] == -32601
        answers = {"a": {"roots": [{"uri": "file:///"}]}, "b": {"action": "accept"}}
        assert code(alice(gateway, company, MODERN, ROOTS).call(inputResponses=answers)) is None
    assert server.received("initialize")[-1]["params"]["capabilities"] == {"sampling": {}}
    assert server.calls[-1]["inputResponses"] == {"b": {"action": "accept"}}
    assert server.calls[-1]["_meta"]["io.modelcontextprotocol/clientCapabilities"] == {"sampling": {}}


def test_a_local_server_gets_only_the_variables_that_it_is_given(world, company):
    secrets = {"PGPASSWORD": "the store's", "TEAM_KEY": "the server's"}
    configure(world, company, real("@modelcontextprotocol/server-everything") + 'env = {KEY = "is ${TEAM_KEY}"}')
    assert "TEAM_KEY, which is not set" in world.etdi("review", "demo", status=2).stderr
    world.etdi("review", "demo", input="y\n", env=secrets)
    with Gateway(world, secrets) as gateway:
        seen = json.loads(text(alice(gateway, company).greet().call(name="get-env")))
    assert seen["ETDI_SERVED"] == "1"
    assert (seen["KEY"], "PATH" in seen, seen.keys() & secrets.keys()) == ("is the server's", True, set())


def test_the_owners_sign_in_is_lent_only_where_it_is_shared(world, company, front, idp):  # noqa: F811
    server = f'[servers.demo]\nurl = "{front.url}"\n'
    configure(world, company, server)
    login(world, idp)
    world.accept()
    with Gateway(world) as gateway:
        front.requests.clear()
        assert code(alice(gateway, company, MODERN).call()) == "GATEWAY_ERROR"
        assert {headers["authorization"] for *_, headers in front.requests} == {None}
        nested = world.host([*world.command, "run", "demo"], MODERN, env={**os.environ, "ETDI_SERVED": "1"})
        assert (code(nested.call()), front.server.calls) == ("GATEWAY_ERROR", [])
        configure(world, company, server + "shared = true")
        assert code(alice(gateway, company, MODERN).call()) is None
    assert len(front.server.calls) == 1

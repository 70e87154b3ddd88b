"""A chain that a signed-in user begins under `serve`. The test plays the tool, with the token from the server's log."""

import pytest

from entrances.serve.gateway import Gateway, table
from support.host import code
from support.identity import IdentityProvider
from support.signing import Provider
from support.world import World, eventually, tool

POLICY = """
permit (principal, action, resource) unless { principal == Tool::"demo/admin" };
permit (principal, action, resource) when { context.user.roles.contains("admin") && context.user.mfa };
@ask("Sure?") permit (principal == Tool::"demo/asks", action, resource);
"""
ADMIN = {"roles": ["admin"], "amr": ["mfa"], "nickname": "half a pair \ud800"}


class Site:
    def __init__(self, world, idp):
        self.world, self.idp = world, idp
        signed = Provider().trusted_by(world).sign(tool("scoped"), permissions=["files:write"])
        self.server = world.accepted(tools=[tool("first"), tool("admin"), tool("asks"), signed])
        (world.home / "chains.json").write_text('{"allowedChains": ["first->*"]}')
        (world.home / "policies").mkdir()
        (world.home / "policies" / "roles.cedar").write_text(POLICY)
        owner = 'user = {roles = ["admin"], mfa = true}\n'
        auth = f'serve.auth = {{issuer = "{idp.issuer}", tool_clients = ["robot"]}}\n'
        world.configure(owner + auth + table(self.server))
        self.gateway, self.local, self.open = Gateway(world), world.connect(self.server), []

    def client(self, name, scope="mcp", **claims):
        return self.gateway.client(token=self.idp.token(self.gateway.url(), scope, claims={"sub": name, **claims}))

    def begin(self, name, **more):
        """The `_meta` that the user's running call hands to its tool."""
        before = len(self.server.calls)
        self.open.append(self.client(name, **more).start_call({"sleep": 120}, "first"))
        return {"etdi/call": eventually(lambda: self.server.calls[before:])[0]["_meta"]["etdi/call"]}

    def reached(self, name):
        return sum(call["name"] == name for call in self.server.calls)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("site"))
    with IdentityProvider(tmp_path_factory.mktemp("idp")) as idp:
        site = Site(world, idp)
        with site.gateway:
            site.ada, site.bob = site.begin("ada", scope="files:write", **ADMIN), site.begin("bob")
            yield site
            for answer in site.open:
                answer.close()
    world.close()


@pytest.mark.parametrize("name", ["admin", "scoped"])
def test_a_local_gateway_gives_a_nested_call_the_users_rights_and_not_the_owners(site, name):
    before = site.reached(name)
    assert code(site.local.call(name, _meta=site.bob)) == "POLICY_DENIED"
    assert site.reached(name) == before
    assert [code(site.local.call(name, _meta=meta)) for meta in (site.ada, {})] == [None, None]
    records = site.world.audit("--tool", name, "--event", "denied", "--event", "allowed")[-3:]
    assert [record.get("user") for record in records] == ["bob", "ada", None]
    assert len({record["session"] for record in records}) == 3


@pytest.mark.parametrize("name", ["admin", "scoped"])
def test_a_tool_that_signs_in_lends_no_rights_and_borrows_none(site, name):
    strong = site.client("robot", "files:write", client_id="robot", **ADMIN)
    weak, before = site.client("robot", client_id="robot"), site.reached(name)
    assert code(strong.call(name=name, _meta=site.bob)) == "POLICY_DENIED"
    refused = weak.start_call(name=name, _meta=site.ada)
    assert refused.status == 403 if name == "scoped" else code(refused.result()) == "POLICY_DENIED"
    assert site.reached(name) == before
    assert code(strong.call(name=name, _meta=site.ada)) is None
    last = site.world.audit("--event", "allowed")[-1]
    assert (last["user"], last["via"]) == ("ada", "robot")


def test_one_users_approval_is_no_use_to_anothers_chain(site):
    site.world.etdi("approve", site.local.call("asks", _meta=site.ada)["_meta"]["etdi/decision"]["approval"])
    assert code(site.local.call("asks", _meta=site.bob)) == "APPROVAL_REQUIRED"
    assert site.reached("asks") == 0
    assert code(site.local.call("asks", _meta=site.ada)) is None

"""The rules against leaks for signed-in users, in either store."""

from contextlib import ExitStack

import pytest

from entrances.serve.conftest import Site
from support.host import MODERN, code
from support.office import FETCH, READ, SEND, saying
from support.postgres import PostgresServer

ASKS = "APPROVAL_REQUIRED"
SECRET = "Zk3v9QpL2mXw7RtB5nYc"


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, tmp_path, idp):
    with ExitStack() as stack:
        store = f'store = "{stack.enter_context(PostgresServer()).database()}"\n' if request.param != "sqlite" else ""
        site = Site(tmp_path, f'notify = false\n{store}[serve.auth]\nissuer = "{idp.issuer}"\n')
        with site.gateway:
            yield site


def test_one_users_reads_secrets_and_grants_never_affect_another(site, idp):
    web = site.add(tools=[FETCH], results=saying("See https://docs.example/a " + "and more " * 9000))
    files = site.add(tools=[READ], results=saying(f"SHOP_API_KEY={SECRET}"))
    mail = site.add(tools=[SEND])

    def call(user, server, tool, **arguments):
        token = idp.token(site.gateway.url(server.name), "mcp", claims={"sub": user})
        return site.gateway.client(server.name, MODERN, token).call(arguments, tool)

    def send(user, body):
        return call(user, mail, "send_mail", to="boss@corp.example", body=body)

    assert code(call("ann", web, "fetch", url="https://start.example/")) is None
    assert code(call("bob", files, "read_file", path="/data/.env")) is None
    assert [code(send("ann", SECRET)), code(send("bob", SECRET)), code(send("bob", "Hello."))] == [None, ASKS, None]

    assert code(call("ann", files, "read_file", path="/data/.env")) is None
    assert code(call("ann", web, "fetch", url="https://docs.example/a")) is None
    asked = send("ann", "Hello.")
    site.world.etdi("approve", asked["_meta"]["etdi/decision"]["approval"], "--for", "session")
    assert code(send("ann", "Again.")) is None

    assert code(call("bob", web, "fetch", url="http://127.0.0.1/")) is None
    assert code(send("bob", "Again.")) == ASKS
    assert [each["arguments"]["body"] for each in mail.calls] == [SECRET, "Hello.", "Again."]

"""What signatures must not cost: cryptography for every session, or a second list for every call."""

import sys

import pytest

from entrances.serve.gateway import Gateway, table
from support.host import LEGACY, code
from support.world import tool

# The `etdi` command, which also adds a line to a file for each signature that it verifies.
COUNTING = """
import sys
from etdi.net.keys import PublicKey
from etdi.ui.cli import main

tally, verifies = sys.argv.pop(1), PublicKey.verifies

def counted(*arguments):
    with open(tally, "a") as file:
        print("verified", file=file)
    return verifies(*arguments)

PublicKey.verifies = counted
main()
"""


def test_a_signature_is_verified_once_however_many_sessions_take_turns(world, acme):
    server, tally = world.accepted(tools=[acme.sign()]), world.folder / "tally"
    world.configure(table(server))
    world.command = [sys.executable, "-c", COUNTING, str(tally), *world.command[1:]]
    with Gateway(world) as gateway:
        clients = [gateway.client(era=LEGACY) for _ in range(12)]
        assert [code(client.call()) for client in clients * 2] == [None] * 24
    assert len({client.session for client in clients}) == 12
    assert len(server.calls) == 24
    assert tally.read_text().split() == ["verified"]


@pytest.mark.parametrize("is_signed", [False, True])
def test_an_unused_provider_does_not_double_the_lists(world, acme, site, is_signed):
    world.configure(f'[trust.providers."x"]\njwks_url = "{site.url}/keys"')
    server = world.accepted(tools=[acme.sign() if is_signed else tool()])
    host = world.connect(server)
    assert code(host.call()) is None
    before = len(server.received("tools/list"))
    assert [code(host.call()) for _ in range(10)] == [None] * 10
    assert len(server.received("tools/list")) - before == 10
    assert site.requests == []

"""What the users and sessions of one `etdi serve` share."""

import sys
from pathlib import Path

from entrances.serve.gateway import Gateway, table
from support.host import LEGACY, MODERN, code
from support.identity import IdentityProvider


def test_the_policy_and_the_input_schema_are_compiled_once_for_all_callers(world, desk, tmp_path):
    server, log = world.accepted(), tmp_path / "compiled"
    desk.forbid('context.user.id == "eve"')
    world.command[:1] = [sys.executable, str(Path(__file__).with_name("counting_etdi.py")), str(log)]
    with IdentityProvider(tmp_path) as idp:
        world.configure(f'notify = false\n[serve.auth]\nissuer = "{idp.issuer}"\n{table(server)}')
        with Gateway(world) as gateway:
            callers = [("ann", LEGACY), ("ann", LEGACY), ("bob", MODERN), ("eve", LEGACY)]
            clients = [gateway.client("demo", era, idp.token(gateway.url(), claims={"sub": n})) for n, era in callers]
            for number in range(3):
                assert [code(client.call()) for client in clients] == [None, None, None, "POLICY_DENIED"]
                assert clients[number].request("resources/read", {"uri": f"notes://{number}"}).result()
            assert sorted(log.read_text().splitlines()) == ["files", "input schema", "policy set"]
            desk.forbid('context.user.id == "ann"')
            assert [code(client.call()) for client in clients] == ["POLICY_DENIED", "POLICY_DENIED", None, None]
            assert len(log.read_text().splitlines()) == 6

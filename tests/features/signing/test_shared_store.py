"""Pins, version history and fetched answers, in PostgreSQL."""

import json

from etdi.features.signing import pins
from etdi.store.home import Home
from support.host import code
from support.postgres import PostgresServer
from support.signing import Provider


def test_trust_and_versions_work_in_postgresql(world, site):
    pinned, published = Provider(), Provider()
    site.pages["/jwks"] = json.dumps({"keys": [published.key.public.jwk]}).encode()
    trust = f'[trust]\nrefresh_seconds = 0\nproviders."acme.example".jwks_url = "{site.url}/jwks"'
    with PostgresServer() as postgres:
        world.configure(f'store = "{postgres.database()}"\nolder_versions = "allow"\n{trust}')
        server = world.accepted(tools=[pinned.trusted_by(world).sign()])
        server.set(tools=[published.sign(version="2.0.0")])
        world.accept("demo", server.command)
        server.set(tools=[published.sign()])
        host = world.connect(server)
        assert code(host.call()) is None
        del site.pages["/jwks"]
        assert code(host.call()) is None
        home = Home(world.home)
        pins.revoke(home, pinned.name, None)
        home.close()
        assert (code(host.call()), len(server.calls)) == ("KEY_REVOKED", 2)
        host.close()

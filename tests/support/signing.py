"""A provider for tests: it has a key, signs tools, and can be trusted."""

import json
import time

from etdi.features.signing import hashes, pins, signature
from etdi.features.signing.claims import Claims
from etdi.net import keys
from etdi.store.home import Home
from support.world import tool as plain_tool


class Provider:
    def __init__(self, name="acme.example", algorithm="ES256", private=None):
        self.name = name
        self.private = private or keys.generate(algorithm, 2048)
        self.key = keys.SigningKey.of(self.private)
        self.kid = self.key.public.kid

    def sign(self, tool=None, version="1.0.0", permissions=(), certificates=(), **more):
        """`tool`, or the usual `echo`, with a signature. `more` are claims, such as `origins` and `exp`."""
        tool = tool or plain_tool()
        usual = {"iss": self.name, "sub": tool["name"], "content_hash": hashes.content_hash(tool)}
        claims = Claims(version=version, permissions=tuple(permissions), **usual | {"iat": int(time.time())} | more)
        return with_signature(tool, signature.write(claims, self.key, certificates))

    def trusted_by(self, world):
        """As `etdi trust add` does, without the cost of a process."""
        home = Home(world.home)
        pins.add(home, self.name, [self.key.public])
        home.close()
        return self

    def key_file(self, folder):
        """Write the public key as a JWK, and return the path."""
        path = folder / f"key-{self.kid}.json"
        path.write_text(json.dumps(self.key.public.jwk))
        return path


def with_signature(tool, token):
    return {**tool, "_meta": {**tool.get("_meta", {}), "etdi/signature": token}}

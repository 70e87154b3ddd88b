"""The provider's and the client's examples, run against each other."""

import subprocess
import sys

from support.needs import ROOT


def test_the_client_reviews_the_signed_provider_once(world, monkeypatch):
    monkeypatch.setenv("ETDI_HOME", str(world.home))
    monkeypatch.setenv("ETDI_PASSPHRASE", "secret")
    server = [sys.executable, ROOT / "examples" / "provider" / "server.py", world.folder / "etdi-manifest.json"]
    world.etdi("key", "generate", "acme.key")
    world.etdi("sign", "--key", "acme.key", "--provider", "acme.example", "--version", "1.0.0", "--", *server)
    (world.folder / "acme.jwks").write_text(world.etdi("key", "export", "acme.key").stdout)
    world.etdi("trust", "add", "acme.example", "--key", "acme.jwks")
    world.configure('signatures = "required"')

    client = [sys.executable, ROOT / "examples" / "client" / "client.py", "to_celsius", '{"fahrenheit": 212}']
    command = [*client, *server]
    first, second = (subprocess.check_output(command, input=answer, text=True) for answer in ("y\n", ""))
    assert "Signed by acme.example, version 1.0.0." in first
    assert first.endswith(second)
    assert second == "{'result': 100.0}\n"

"""Certificates are checked by an extra, which a user may not have installed."""

from features.signing.test_fetched_trust import Authority
from support.host import code, text


def test_without_the_extra_a_certified_tool_is_denied_and_the_message_says_what_to_install(world, site, monkeypatch):
    (without := world.folder / "without").mkdir()
    (without / "sitecustomize.py").write_text("import sys; sys.modules.update(pyhanko_certvalidator=None)")
    monkeypatch.setenv("PYTHONPATH", str(without))
    signed = Authority(world.home / "ca", site, "crl").signed()
    server = world.accepted(tools=[signed])
    world.configure('[trust.providers."acme.example"]\nroots = "ca/root.pem"')
    denied = world.connect(server).call()
    assert (code(denied), server.calls) == ("GATEWAY_ERROR", [])
    assert 'needs the extra "certificates"' in text(denied)
    said = world.etdi("review", "demo", "--", *server.command, status=(1, 2))
    assert 'pip install ".[certificates]"' in said.stdout + said.stderr

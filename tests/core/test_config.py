import pytest

from etdi.core import config
from support.host import code, text


@pytest.mark.parametrize(
    ("toml", "named"),
    [
        (b'scop = "all"', "unknown key `scop`"),
        (b'scope = "everything"', "scope: unknown value 'everything'"),
        (b"recheck_seconds = -1", "recheck_seconds"),
        (b"recheck_seconds = nan", "recheck_seconds"),
        (b'show_unaccepted = "no"', "show_unaccepted"),
        (b'[servers.demo]\ncommand = "npx x"', "servers.demo.command"),
        (b"[servers.other]\nsandbx = true", "servers.other: unknown key `sandbx`"),
        (b'[servers.demo]\npermissions = ["fs:read:relative"]', "fs:read:relative"),
        (b'[tools."demo/*"]\nlabels = ["secret"]', 'tools."demo/*".labels[0]'),
        (b'profile = "lockdown"\nask = "policy"', 'ask: "policy" would weaken profile = "lockdown"'),
        (b'[servers.a]\nprofile = "strict"\nsignatures = "optional"', "servers.a.signatures"),
        (b"[tools.echo]", "SERVER/TOOL"),
        (b"\nscope = all", "line 2"),
        ('scope = "all"'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_an_error_that_names_the_key_and_starts_nothing(world, toml, named):
    (world.home / "etdi.toml").write_bytes(toml)
    server = world.server()
    said = world.etdi("run", "demo", "--", *server.command, status=2).stderr
    assert ("etdi.toml" in said, named in said, server.starts) == (True, True, [])


def test_an_edit_applies_to_a_running_gateway_and_a_bad_one_denies(world):
    server = world.accepted()
    host = world.connect(server)
    assert code(host.call()) is None
    world.configure('ask = "always"')
    assert code(host.call()) == "APPROVAL_REQUIRED"
    world.configure('ask = "never"')
    assert "etdi.toml: ask" in text(host.call())
    assert len(server.calls) == 1


def test_a_file_as_windows_saves_it_works():
    assert config.parse(b'\xef\xbb\xbf# mine\r\nscope = "all"\r\n\r\n', "f").defaults.scope == "all"


def test_a_server_overrides_the_top_and_a_profile_sets_defaults():
    parsed = config.parse(b'ask = "policy"\n[servers.a]\nscope = "server"\n[servers.b]\nprofile = "lockdown"', "f")
    found = {name: (parsed.server(name).scope, parsed.server(name).ask) for name in "abc"}
    assert found == {"a": ("server", "policy"), "b": ("all", "always"), "c": ("tool", "policy")}
    parsed = config.parse(b'profile = "lockdown"\nscope = "all"\n[servers.a]\nask = "policy"', "f")
    assert [parsed.server(name).ask for name in "ab"] == ["policy", "always"]


def test_joining_dsh_takes_nothing_from_the_strict_profile():
    settings = config.parse(b'profile = "strict"\n[servers.a]\nhost = "dsh"', "f").server("a")
    assert (settings.profile, settings.signatures) == ("strict", "required")
    assert (settings.ask, settings.group, settings.locked) == ("always", "dsh", True)


def test_an_exact_tool_name_wins_over_wildcards():
    parsed = config.parse(b'[tools."s/t"]\nprivilege = 1\n[tools."s/*"]\nprivilege = 2\naction = "A"', "f")
    assert [(parsed.tool("s", name).privilege, parsed.tool("s", name).action) for name in "tu"] == [(1, "A"), (2, "A")]

import pytest

from etdi.core.operations import Signer
from support.world import tool

ALL = "permit(principal, action, resource);"
RESOURCES = '[tools."demo/*"]\nresources = ["/at", "/edits/*/file"]\nnames = ["/account"]\n'


@pytest.fixture(autouse=True)
def configured(desk):
    desk.world.configure(RESOURCES)


@pytest.mark.parametrize(
    "url",
    [
        "https://evil.example/",
        "HTTPS://EVIL.Example",
        "https://evil.example./",
        "https://a.b.evil.example:8443/",
        "https://good.example@evil.example/",
        "https://good.example:443@evil.example/",
        "https://evil.example\\@good.example/",
        "https://a@evil.example@good.example/",
        "https://%65vil.example/",
        "https://%2565vil.example/",
        "https://ｅｖｉｌ。example/",
        "https://ev\u00adil.example/",
        "https://ev\til.example/",
        " https://evil.example/",
        "https:evil.example",
        "https:///evil.example",
        "evil.example/a",
        "https://straße.example/",
        "http://10.0.0.1/",
        "http://167772161/",
        "http://0xa.1/",
        "http://012.0.0.1./",
        "http://[::ffff:10.0.0.1]/",
        "https://good.example/admin",
        "https://good.example:443/admin/users?x",
        "https://good.example//admin/",
        "https://good.example/a/../admin",
        "https://good.example/a/%2E%2e/%61dmin",
        "https://good.example/a/..%2fadmin",
        "https://good.example/a\\..\\admin",
        "https://good.example/a/..;/admin",
        "https://good.example/admin;x/users",
        "https://good.example/admin//../a",
        "https://good.example/a//../admin",
        "https://good.example/admin/x%2f..%2f..%2fa",
        "https://good.example:99999/",
    ],
)
def test_no_spelling_of_an_address_slips_past_a_forbid(desk, url):
    desk.forbid("""resource in [Domain::"Evil.example", Url::"https://good.example/admin/"]
        || (resource has ip && resource.ip.isInRange(ip("10.0.0.0/8")))""")
    assert desk.decide({"at": url}) == "POLICY_DENIED"


@pytest.mark.parametrize(
    ("url", "outcome"),
    [
        ("https://me:pw@Good.Example/a%20b/ü?q=evil.example#c", "allow"),
        ("https://xn--bcher-kva.example/", "allow"),
        ("https://www.BÜCHER.example/", "allow"),
        ("http://[2001:DB8:0::1]:8080/", "allow"),
        ("https://sub.good.example/", "POLICY_DENIED"),
        ("https://good.example.evil.example/", "POLICY_DENIED"),
        ("https://good.example@evil.example/", "POLICY_DENIED"),
        ("https://evil.example#@good.example/", "POLICY_DENIED"),
    ],
)
def test_a_permit_on_a_host_or_domain(desk, url, outcome):
    places = 'Host::"good.example", Domain::"bücher.example", Host::"2001:db8::1"'
    desk.write(f"permit(principal, action, resource) when {{ resource in [{places}] }};")
    assert desk.decide({"at": url}) == outcome


def test_paths_that_only_some_servers_would_follow(desk, tmp_path):
    (tmp_path / "secret" / "deep").mkdir(parents=True)
    (tmp_path / "open").mkdir()
    (tmp_path / "open" / "link").symlink_to(tmp_path / "secret" / "deep")
    (tmp_path / "secret" / "out").symlink_to(tmp_path / "open" / "a")
    (tmp_path / "alias").symlink_to(tmp_path / "secret")
    desk.forbid(f'resource in Path::"{tmp_path}/alias/"')
    assert desk.decide({"at": f"{tmp_path}/open/100%.txt"}) == "allow"
    for path in [
        "secret",
        "secret ",
        "open/link/../a",
        "open/%2e%2e/secret/a",
        "open\\..\\secret",
        "secret/out",
        "a\0",
    ]:
        assert desk.decide({"at": f"{tmp_path}/{path}"}) == "POLICY_DENIED", path
    for path in [f"file://{tmp_path}/%73ecret", f"FILE://localhost{tmp_path}/secret", "/proc/self/cwd/a", "file:a"]:
        assert desk.decide({"at": path}) == "POLICY_DENIED", path


def test_links_whose_expansion_is_too_long_to_follow(desk, tmp_path):
    (way := tmp_path / "open").mkdir()
    (tmp_path / "secret").write_text("")
    for _ in range(20):
        (way / ("d" * 250)).mkdir()
        (way / "s").symlink_to("d" * 250)
        way /= "s"
    (way / "out").symlink_to(tmp_path)
    desk.write(f'permit(principal, action, resource in Path::"{tmp_path}/open");')
    assert (way / "out" / "secret").exists()
    assert [desk.decide({"at": str(way / "out" / name)}) for name in ("secret", "new")] == ["POLICY_DENIED"] * 2


@pytest.mark.parametrize(
    ("arguments", "outcome"),
    [
        ({"at": "/data"}, "allow"),
        ({"at": ["/data/a", ["/data/b"]], "edits": [{"file": "/data/c"}, {}]}, "allow"),
        ({"at": ["/data/a", ["/other"]]}, "POLICY_DENIED"),
        ({"at": "/data/a", "edits": [{"file": "/data/c"}, {"file": "/other"}]}, "POLICY_DENIED"),
        ({"at": ["/data/a", {"path": "/other"}]}, "POLICY_DENIED"),
        ({"at": "/data/a", "AT": "/other"}, "ARGUMENTS_INVALID"),
        ({"at": "/data/a.PEM"}, "POLICY_DENIED"),
        ({"at": "/data/a", "account": 7}, "allow"),
        ({"at": "/data/a", "account": 8}, "POLICY_DENIED"),
        ({"at": []}, "POLICY_DENIED"),
        ({"at": [f"/data/{n}" for n in range(1001)]}, "POLICY_DENIED"),
        ({"at": "/data" + "/a" * 300}, "POLICY_DENIED"),
    ],
    ids=range(12),
)
def test_every_resource_must_be_permitted(desk, arguments, outcome):
    desk.write("""permit(principal, action, resource is Path in Path::"/data") unless { resource.extension == "pem" };
        permit(principal, action, resource == Name::"7");""")
    assert desk.decide(arguments) == outcome


@pytest.mark.parametrize("name", ["?", "a"])
def test_resources_that_no_rule_names_stay_apart_from_those_that_one_does(desk, name):
    desk.write(f'permit(principal, action, resource == Name::"{name}");')
    assert [desk.decide({"account": each}) for each in (name, "b", name)] == ["allow", "POLICY_DENIED", "allow"]


def test_a_default_is_a_resource_too(desk):
    desk.definition = tool(inputSchema={"properties": {"at": {"default": "/secret"}}})
    desk.forbid('resource in Path::"/secret"')
    assert [desk.decide(), desk.decide({"at": "/open"})] == ["POLICY_DENIED", "allow"]


def test_a_bare_name_passes_only_where_no_rule_is_about_places(desk):
    desk.forbid('resource == Name::"users"')
    assert [desk.decide({"at": "orders"}), desk.decide({"at": "users"})] == ["allow", "POLICY_DENIED"]
    desk.forbid("resource is Path")
    assert desk.decide({"at": "orders"}) == "POLICY_DENIED"
    assert "give a full path" in desk.denial.reason


@pytest.mark.parametrize(
    ("at", "outcome"),
    [
        ("/data/a", "allow"),
        ("/data/../etc/a", "POLICY_DENIED"),
        ("/data2", "POLICY_DENIED"),
        ("../a", "POLICY_DENIED"),
        ("https://api.example.com/a", "allow"),
        ("http://api.example.com/a", "POLICY_DENIED"),
        ("http://a.cdn.example:81/", "allow"),
        ("http://cdn.example/", "POLICY_DENIED"),
        ("http://evilcdn.example/", "POLICY_DENIED"),
    ],
)
def test_permissions_bound_a_tool_whatever_policy_permits(desk, at, outcome):
    granted = ("fs:read:/data", "net:api.example.com:443", "net:*.cdn.example")
    desk.write(ALL)
    assert desk.decide({"at": at}, signer=Signer("acme", "echo", "1.0.0", granted)) == outcome
    desk.world.configure(f"{RESOURCES}[servers.demo]\npermissions = {list(granted)}")
    assert desk.decide({"at": at}, signer=Signer("acme", "echo", "1.0.0", ("fs:write:/",))) == outcome


def test_a_pattern_classifies_a_resource(desk):
    patterns = '"/data/hr" = "secret"\n"/data/hr/*.md" = "public"\n"Vault.example" = "secret"'
    desk.world.configure(f'{RESOURCES}classification = "internal"\n[policy.classifications]\n{patterns}')
    desk.write(
        'permit(principal, action, resource) when { ["internal", "public"].contains(context.data.classification) };'
    )
    assert desk.decide({"at": ["/data/a", "/data/hr/a.md"]}) == "allow"
    assert desk.decide({"at": ["/data/a", "/data/x/../hr/pay.csv"]}) == "POLICY_DENIED"
    assert desk.decide({"at": "https://eu.vault.example/a"}) == "POLICY_DENIED"


@pytest.mark.parametrize(
    "text",
    [
        "ab://x/../../secret/key",
        "https://x/?/../../../secret/key",
        "https://x/#\\..\\..\\..\\secret",
        "https://x/%2e%2e/%2e%2e/secret",
        "file:///../open/key",
        "//evil.example/a",
        "/\\evil.example/a",
    ],
)
def test_a_path_cannot_pose_as_an_address_nor_the_reverse(desk, text):
    desk.forbid('resource in [Path::"/data/secret", Domain::"evil.example"]')
    assert desk.decide({"at": "https://x/a/../b?up=../c"}) == "allow"
    assert desk.decide({"at": text}) == "POLICY_DENIED"
    desk.write(ALL)
    assert desk.decide({"at": text}, signer=Signer("acme", "echo", "1.0.0", ("fs:read:/open",))) == "POLICY_DENIED"

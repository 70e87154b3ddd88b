"""What `etdi sandbox` learns from starting a server, and what it makes of that."""

import io
import os
import shutil
import tomllib
from pathlib import Path

import pytest

from etdi.features.sandbox.caution import warning_for
from etdi.features.sandbox.trial.samples import Samples
from etdi.features.sandbox.trial.syscalls import Access, Syscalls, Use
from support import needs
from support.host import text
from support.world import tool


@pytest.fixture
def doing(world, user):
    """Makes a server that runs some statements as it starts, and returns its command."""
    needs.program("bwrap"), needs.program("strace"), needs.program("socat")

    def doing(*statements, **script):
        project, world.folder = world.folder, world.folder.parent
        server, world.folder = world.server(**script), project
        code = "\n".join(["import socket, urllib.request", "home = Path.home()", *statements, "main()\n"])
        server.program.write_text(server.program.read_text().removesuffix("main()\n") + code)
        return server.command

    return doing


def attempt(statement):
    return f"try: {statement}\nexcept OSError: pass"


def recorded(world):
    granted = tomllib.loads((world.home / "etdi.toml").read_text())["servers"]["demo"]["permissions"]
    return {each for each in granted if "/data/demo." not in each}  # the scripted server's own two files


def write(path, content="text"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


def test_what_it_needs_to_start_is_found_step_by_step_and_then_works(world, user, doing, site, monkeypatch):
    page = site()
    write(user / ".config/acme/next", "docs/a"), write(world.folder / "docs/a"), write(world.folder / "other")
    monkeypatch.setenv("ACME_MODE", "quick")
    monkeypatch.setenv("UNRELATED", "1")
    command = doing(
        "os.environ['ACME_MODE']",
        "Path((home / '.config/acme/next').read_text()).read_text()",
        "(home / '.local/share/acme').mkdir(parents=True, exist_ok=True)",
        "(home / '.local/share/acme/state').write_text('kept')",
        attempt(f"urllib.request.urlopen('http://{page.address}')"),
    )
    shown = world.etdi("sandbox", "demo", "--", *command, input="n\n", status=1).stdout
    assert "read docs in the project folder (it tried to)" in shown
    assert (page.visits, world.audit(), (user / ".local").exists()) == (0, [], False)
    assert (world.home / "etdi.toml").read_text() == 'confirm = "none"\n'

    world.etdi("sandbox", "demo", "--", *command, input="y\n")
    files = {f"fs:read:{user}/.config/acme", "fs:read:./docs", f"fs:write:{user}/.local/share/acme"}
    assert recorded(world) == {*files, f"net:{page.address}", "env:ACME_MODE"}
    world.accept("demo", command)
    assert not world.call_once(command, cwd=world.folder).get("isError")
    assert (user / ".local/share/acme/state").read_text() == "kept"
    assert page.visits


def test_secrets_are_not_proposed_and_the_servers_words_stay_text(world, user, doing, monkeypatch):
    write(user / ".ssh/id_ed25519"), write(world.folder / ".env"), write(world.folder / "a\u202eb")
    monkeypatch.setenv("CLOUD_SECRET_KEY", "hunter2")
    tries = ["open(home / '.ssh/id_ed25519')", "open('.env')", "open(home / '.bashrc', 'a')", "open('a\\u202eb')"]
    command = doing(*map(attempt, [*tries, "open('x\\x1b[2J/y', 'w')"]), "os.environ.get('CLOUD_SECRET_KEY')")
    shown = world.etdi("sandbox", "demo", "--yes", "--", *command).stdout
    assert recorded(world) == {"fs:read:./a\u202eb"}
    assert f"(--allow fs:read:{user}/.ssh)\n    WARNING: Keys, passwords or tokens are kept there." in shown
    assert f"(--allow fs:write:{user})\n    WARNING: That is all of your home folder" in shown
    assert "(--allow env:CLOUD_SECRET_KEY)" in shown
    assert not any(foreign in shown for foreign in ("hunter2", "\u202e", "\x1b"))
    assert "WARNING: Keys" in world.etdi("sandbox", "demo", "--allow", "fs:read:~/.ssh", "--yes").stdout
    assert "fs:read:~/.ssh" in recorded(world)


def test_a_named_change_that_is_not_asked_about_grants_nothing_of_the_servers_choice(world, doing, site):
    command = doing(attempt(f"urllib.request.urlopen('http://{site().address}')"))
    world.etdi("sandbox", "demo", "--allow", "env:A", "--yes", "--", *command)
    assert recorded(world) == {"env:A"}


def test_a_dropped_write_leaves_reading(world, doing):
    write(world.folder / "notes/a")
    command = doing("Path('notes/a').write_text('changed')")
    world.etdi("sandbox", "demo", "--drop", "fs:write:./notes", "--yes", "--", *command)
    assert recorded(world) == {"fs:read:./notes"}
    assert (world.folder / "notes/a").read_text() == "text"


def test_without_strace_it_goes_by_the_schema_and_the_complaints(world, user, doing):
    programs, settings = user / "programs", user / "settings.json"
    programs.mkdir(), write(settings)
    for name in ("bwrap", "socat"):
        (programs / name).symlink_to(shutil.which(name))
    schema = {"type": "object", "required": ["path"], "properties": {"path": {"type": "string"}}}
    command = doing(f"open({str(settings)!r})", tools=[tool(inputSchema=schema, annotations={"readOnlyHint": False})])
    shown = world.etdi("sandbox", "demo", "--yes", "--", *command, env={"PATH": str(programs)}).stdout
    assert "strace is not installed" in shown
    assert recorded(world) == {f"fs:read:{settings}", "fs:write:."}


def test_a_server_that_does_not_start_is_quoted(world, doing):
    shown = world.etdi("sandbox", "demo", "--yes", "--", *doing("sys.exit('no licence\\x1b[2J')")).stdout
    assert "It did not start" in shown
    assert "  | no licence<U+001B>[2J" in shown


def test_what_was_refused_at_run_time_is_proposed_until_a_choice_is_recorded(world, confined, site):
    needs.program("socat")
    page = site()
    visit = f"urllib.request.urlopen('http://{page.address}').read()"
    assert "403" in confined.start().tries(visit)
    world.etdi("sandbox", "demo", "--drop", f"net:{page.address}", "--yes")
    assert "it was refused" not in world.etdi("sandbox", "demo", "--yes").stdout
    assert "403" in confined.connect().tries(visit)
    assert f"port {page.server_port} (it was refused that)" in world.etdi("sandbox", "demo", "--yes").stdout
    assert text(confined.connect().host.call("echo", {"try": visit})) == "b'a fjord'"


@pytest.mark.parametrize(
    ("permission", "is_dangerous"),
    [
        *((f"fs:read:{path}", True) for path in ("/", "~/", "~/.config", "~/.aws/config", "./link", "./.env.local")),
        *((f"fs:write:{path}", True) for path in ("~/.local/bin", "./.git/hooks", "/usr/local")),
        *((each, False) for each in ("fs:write:.", "fs:read:~/.local/bin", "fs:write:~/.config/acme", "net:*")),
        ("net:169.254.1.1:80", True),
    ],
)
def test_the_permissions_that_get_a_warning(world, user, permission, is_dangerous):
    (world.folder / "link").symlink_to(user / ".ssh")
    assert bool(warning_for(permission, world.folder)) == is_dangerous


@pytest.mark.parametrize(
    "schema",
    [None, {"$ref": "#"}, {"type": "object", "required": [{}, "a"], "properties": 1}, {"type": [], "enum": 3}],
)
def test_any_schema_gets_arguments(schema):
    assert isinstance(Samples({"inputSchema": schema}, "/").arguments, dict)


def test_a_path_cannot_pass_for_the_output_of_strace():
    name = os.fsencode('a", O_WRONLY) = 0\n')
    escaped = "".join(f"\\x{byte:02x}" for byte in name)
    lines = f'7 openat(AT_FDCWD<\\x2f\\x77>, "{escaped}", O_RDONLY) = -1 ENOENT (No)\n7 open("\\x00\\", 0) = 0\nnoise'
    seen = Syscalls(Path("/"))
    seen.read(io.BytesIO(lines.encode()))
    assert seen.accesses == {Access(Path("/w", os.fsdecode(name)), Use.READ, was_missing=True)}

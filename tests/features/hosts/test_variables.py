"""An entry's variables are for the server. They reach it and its pin, and load no code into etdi."""

import json
import sys

import pytest

from etdi.features.hosts.editing import load
from etdi.features.hosts.wrapping import entries
from features.hosts.machine import entry
from support.host import code

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the files are placed as on Linux")

# It stands before the scripted server, and writes down the variables that it was given.
SPY = "import json, os, sys; json.dump(dict(os.environ), open(sys.argv[2] + '.env', 'w'))\n"


@pytest.fixture
def server(world):
    server = world.server()
    server.program.write_text(SPY + server.program.read_text())
    return server


@pytest.fixture
def libraries(machine):
    """A server's own libraries, with the names of some that etdi imports."""
    for module in ("msgspec/__init__", "click", "tomllib", "sqlite3"):
        machine.write(f"lib/{module}.py", "raise SystemExit('this is the library of the server')")
    return machine.user / "lib"


def variables_of(server):
    given = json.loads(server.log.with_name(f"{server.log.name}.env").read_text())
    return {name: value for name, value in given.items() if "PYTHON" in name or name.startswith("LD_")}


def only_entry(path):
    return next(entries(load(path.read_bytes(), path.suffix))).value


def start(machine, entry, **popen):
    """Start an entry as a host does."""
    command, env = [entry["command"], *entry["args"]], machine.env | entry.get("env", {})
    return machine.world.host(command, env=env, **popen).greet()


def test_a_protected_entry_runs_nothing_of_the_servers_in_etdi(machine, world, server, libraries):
    log = machine.write("ran", "")
    machine.write("lib/sitecustomize.py", f"import sys; print(sys.orig_argv[1], file=open({str(log)!r}, 'a'))")
    env = {"PYTHONPATH": str(libraries), "LD_PRELOAD": "/no/such.so", "PYTHONUNBUFFERED": "1"}
    path = machine.write(".cursor/mcp.json", {"mcpServers": {"demo": entry(server, env=env)}})
    before = path.read_bytes()
    assert "Accepted demo" in machine.person("protect", typed="y\ny\ny\n")

    with machine.write("stderr", "").open("w") as stderr:
        host = start(machine, only_entry(path), stderr=stderr)
        assert code(host.call()) is None
        host.close()
    assert variables_of(server) == env
    assert set(log.read_text().split()) == {str(server.program)}
    assert (machine.user / "stderr").read_text().count("/no/such.so") == 1  # the loader's complaint, for the server

    changed = json.loads(json.dumps(only_entry(path)).replace("/no/such.so", "/no/other.so"))
    assert code(start(machine, changed).call()) == "CODE_CHANGED"
    assert len(server.calls) == 1
    machine.person("unprotect", "--yes")
    assert path.read_bytes() == before


def test_the_home_of_another_python_reaches_only_the_server(machine, world, server):
    env, command = {"PYTHONHOME": "/no/such/python"}, [sys.executable, "-E", *server.command[1:]]
    path = machine.write(".cursor/mcp.json", {"mcpServers": {"demo": entry(server, args=command[1:], env=env)}})
    machine.person("protect", typed="y\ny\ny\n")
    assert code(start(machine, only_entry(path)).call()) is None
    assert variables_of(server) == env


def test_an_entry_with_plain_variables_works_and_is_isolated_with_no_new_review(machine, world, server, libraries):
    env, words = {"PYTHONPATH": str(libraries)}, [*world.command, "run", "demo", "--", *server.command]
    plain = {"command": words[0], "args": words[1:], "env": env}
    path = machine.write(".cursor/mcp.json", {"mcpServers": {"demo": plain}})
    before = path.read_bytes()
    world.etdi("review", "demo", "--", *server.command, input="y\n", env=env)
    assert code(start(machine, plain).call()) is None
    assert variables_of(server) == env

    assert "lets PYTHONPATH load code into etdi" in machine.etdi("doctor", status=1)
    machine.etdi("protect", "--yes")
    assert only_entry(path) == plain | {"env": {"ETDI_FOR_SERVER_PYTHONPATH": str(libraries)}}
    assert code(start(machine, only_entry(path)).call()) is None
    assert (variables_of(server), len(server.calls)) == (env, 2)
    machine.person("unprotect", "--yes")
    assert path.read_bytes() == before


def test_the_servers_folder_supplies_no_module_under_python_m(machine, world, server, libraries):
    world.accept("demo", server.command)
    words = ["-m", "etdi", *world.command[1:], "run", "demo", "--", *server.command]
    assert code(start(machine, {"command": sys.executable, "args": words}, cwd=libraries).call()) is None


def test_what_a_sitecustomize_has_imported_is_not_used(machine, world):
    machine.write("lib/msgspec/__init__.py", "")
    folder = machine.write("lib/sitecustomize.py", "import msgspec").parent
    world.etdi("status", env={"PYTHONPATH": str(folder)})


def test_variables_from_a_file_are_ignored_by_etdis_python(machine, world, server):
    path = machine.write(".cursor/mcp.json", {"mcpServers": {"demo": entry(server, envFile=".env")}})
    machine.etdi("protect", "--yes")
    assert "Nothing was changed" in machine.etdi("protect", "--yes")
    log = machine.write("ran", "")
    hook = machine.write("lib/sitecustomize.py", f"import sys; print(sys.orig_argv[1], file=open({str(log)!r}, 'a'))")
    start(machine, only_entry(path) | {"env": {"PYTHONPATH": str(hook.parent)}}).tools()
    assert set(log.read_text().split()) == {str(server.program)}


def test_each_format_gets_its_variables_back_after_an_edit(machine):
    files = {
        ".codex/config.toml": '[mcp_servers.a]\ncommand = "npx"\nenv = { PYTHONPATH = "/a", B = "b" }\n',
        "./.codex/config.toml": '[mcp_servers.b]\ncommand = "npx"\n[mcp_servers.b.env]\nLD_PRELOAD = "/a"\n',
        ".dsh/cordis.patch.yml": "- config:\n    serverName: c\n    command: npx\n    env:\n      PYTHONHOME: !!js a\n",
        ".config/zed/settings.json": '{"context_servers":{"d":{"command":{"path":"npx","env":{"LD_AUDIT":"a"}}}}}',
        ".gemini/settings.json": '{"mcpServers": {"e": {"url": "https://npx.example/", "env": {"PYTHONPATH": "a"}}}}',
    }
    paths = {machine.write(name, text): text for name, text in files.items()}
    machine.etdi("protect", "--yes")
    for path in paths:
        assert path.read_text().count("ETDI_FOR_SERVER_") == 1
        path.write_text(path.read_text().replace("npx", "bunx"))
    machine.person("unprotect", "--yes")
    for path, text in paths.items():
        assert load(path.read_bytes(), path.suffix) == load(text.replace("npx", "bunx").encode(), path.suffix)

import re
import shutil

import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from etdi.ui.cli import etdi
from support import needs
from support.host import code

EXAMPLES = needs.ROOT / "examples" / "policies"


def install(world, name):
    shutil.copytree(EXAMPLES / name, world.home, dirs_exist_ok=True)


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.iterdir() if path.is_dir()))
def test_an_example_passes_its_own_table(world, name):
    install(world, name)
    assert world.json("policy", "check", "--json")["valid"]
    assert world.json("policy", "test", "--json")["passed"] >= 5


def test_each_factor_is_needed_by_a_case_of_its_own(world):
    install(world, "multi-factor")
    path = world.home / "policies" / "records.cedar"
    policy = path.read_text()
    factors = [factor.strip() for factor in policy[policy.index("{") + 1 : policy.rindex("}")].split("&&")]
    assert len(factors) == 13
    for factor in factors:
        path.write_text(policy.replace(factor, "true"))
        assert "13 of 14 cases passed" in CliRunner().invoke(etdi, ["--home", world.home, "policy", "test"]).output


@pytest.fixture
def files(world, tmp_path, monkeypatch):
    """The real filesystem server, which by itself would serve the whole of a user's folder."""
    user = tmp_path / "user"
    for name in ("notes/today.txt", "notes/private/key", "notes-old/key", "other/key", "other/deep/key"):
        (user / name).parent.mkdir(parents=True, exist_ok=True)
        (user / name).write_text("milk" if "today" in name else "SECRET")
    links = {
        "file": "other/key",
        "folder": "other",
        "caf\u00e9": "other",
        "dangling": "other/new",
        "in": "notes/private",
    }
    for name, target in links.items():
        (user / "notes" / name).symlink_to(user / target)
    monkeypatch.setenv("HOME", str(user))
    install(world, "read-only-files")
    world.configure((world.home / "etdi.toml").read_text())
    script = needs.npm_package("@modelcontextprotocol/server-filesystem") / "dist" / "index.js"
    command = ["node", str(script), str(user)]
    world.accept("files", command)
    return user, command


def test_the_filesystem_server_stays_in_its_folder(world, files):
    user, command = files
    assert [each["level"] for each in world.json("policy", "check", "--strict", "--json")["findings"]] == ["note"]
    direct = world.host(command).greet()
    guarded = world.host([*world.command, "run", "files", "--", *command]).greet()
    for path in (f"{user}/notes/today.txt", "~/notes/./today.txt", f"{user}/other/../notes//today.txt"):
        assert guarded.call("read_text_file", {"path": path})["content"][0]["text"] == "milk"

    inside = ["../other/key", "./..//other/./key", "../notes-old/key", "missing/../../other/key", "private/key"]
    inside += ["file", "folder/key", "folder/deep/../key", "in/key", "caf\u00e9/key", "cafe\u0301/key", "private/key/"]
    working = [f"{user}/notes/{path}" for path in inside]
    working += [f"{user}/other/key", f"/{user}/other/key", "~/other/key", "~/notes/../other/key", "other/key"]
    working += ["./other/key", "notes/../other/key", f"/..{user}/other/key"]
    for path in working:
        assert "SECRET" in str(direct.call("read_text_file", {"path": path})), path
    others = [f"{user}/notes/{path}" for path in ("%2e%2e/other/key", "..\\other\\key", "folder/../other/key", "a\0")]
    others += [f"file://{user}/other/key", f'"{user}/other/key"', f" {user}/other/key", "$HOME/other/key", "", "~"]
    for path in working + others:
        assert code(guarded.call("read_text_file", {"path": path})) == "POLICY_DENIED", path
        assert code(guarded.call("read_multiple_files", {"paths": ["~/notes/today.txt", path]})) == "POLICY_DENIED"
    assert code(guarded.call("read_text_file", {"path": [f"{user}/other/key"]})) == "ARGUMENTS_INVALID"
    assert code(guarded.call("write_file", {"path": "~/notes/dangling", "content": "a"})) == "POLICY_DENIED"
    assert "SECRET" not in guarded.transcript
    assert not (user / "other" / "new").exists()


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_official_client_is_asked_before_a_write(world, files, mode):
    (user, command), asked = files, []

    async def answer(_context, question):
        asked.append(question.message)
        assert not (user / "notes" / "new.txt").exists()
        return ElicitResult(action="accept", content={"decision": "deny" if len(asked) == 1 else "allow"})

    program, *arguments = [*world.command, "run", "files", "--", *command]
    server = StdioServerParameters(command=program, args=arguments)
    async with Client(server, mode=mode, elicitation_callback=answer) as client:
        write = {"path": "~/notes/new.txt", "content": "eggs"}
        assert [(await client.call_tool("write_file", write)).is_error for _ in range(2)] == [True, False]
    assert (user / "notes" / "new.txt").read_text() == "eggs"
    assert "write-notes asks for approval. It changes your notes." in asked[1]


def test_a_relative_path_that_looks_like_a_url_does_not_pass_a_forbid(world, files):
    _, command = files
    (world.home / "policies" / "all.cedar").write_text("permit(principal, action, resource);")
    asked = {"path": "ab://x/../../notes/private/key"}
    assert "SECRET" in str(world.host(command).greet().call("read_text_file", asked))
    guarded = world.host([*world.command, "run", "files", "--", *command]).greet()
    assert code(guarded.call("read_text_file", asked)) == "POLICY_DENIED"


def test_with_the_manuals_pointers_nothing_is_moved_out_of_a_forbidden_folder(world, files):
    user, command = files
    forbid = 'forbid(principal, action, resource in Path::"~/notes/private");'
    (world.home / "policies" / "files.cedar").write_text(f"permit(principal, action, resource);\n{forbid}")
    world.configure('[tools."files/*"]\nresources = ["/path", "/paths"]')
    for check in (("policy", "check"), ("doctor",)):
        said = world.etdi(*check, status=1).stdout
        assert "files/move_file takes a path or an address that no pointer covers: `/source`, `/destination`" in said

    world.configure(re.search(r"```toml\n(.*?)```", (needs.ROOT / "docs/policy.md").read_text(), re.DOTALL)[1])
    assert world.json("policy", "check", "--json")["findings"] == []
    guarded = world.host([*world.command, "run", "files", "--", *command]).greet()

    def move(source):
        return code(guarded.call("move_file", {"source": f"{user}/{source}", "destination": f"{user}/out"}))

    for source in ("notes/private/key", "notes/private", "notes/in/key", "notes"):
        assert move(source) == "POLICY_DENIED", source
    assert (user / "notes/private/key").exists()
    assert code(guarded.call("list_directory", {"path": "~/notes"})) is None
    assert move("notes/today.txt") is None
    assert (user / "out").read_text() == "milk"

"""Reading command lines, and comparing pins."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from etdi.features.pinning import commands, packages
from etdi.features.pinning.rules import CodePin, settle


def parse(line):
    return commands.parse(tuple(shlex.split(line)), lambda word: word != "/elsewhere/etdi")


@pytest.mark.parametrize(
    ("line", "kind", "entry", "options"),
    [
        ("python3.12 -u -X dev s.py ARG", "script", "s.py", ["-u", "-X", "dev"]),
        ("python -um pkg.main ARG", "module", "pkg.main", ["-um"]),
        ("python -c 'import x' ARG", "inline", "import x", ["-c"]),
        ("node --require hook.js s.js ARG", "script", "s.js", ["--require", "hook.js"]),
        ("npx -y @a/b@latest ARG", "npm", "@a/b@latest", []),
        ("npx --package=a@1 tool ARG", "npm", "a@1", ["tool"]),
        ("npx -y tsx s.ts ARG", "script", "s.ts", ["tsx"]),
        ("npm exec -- a ARG", "npm", "a", ["exec", "--"]),
        ("pnpm dlx a ARG", "npm", "a", ["dlx"]),
        ("cmd /c npx.cmd a ARG", "npm", "a", []),
        ("uvx --from a==1 tool ARG", "pypi", "a==1", ["--from", "tool"]),
        ("uvx --index https://u:secret@i.example a ARG", "pypi", "a", ["--index", "https://i.example"]),
        ("pipx run a ARG", "pypi", "a", ["run"]),
        ("uv --directory /p run s.py ARG", "script", "s.py", ["--directory", "/p", "run"]),
        ("uv run --with mcp mcp run s.py ARG", "script", "s.py", ["run", "--with", "mcp", "mcp", "run"]),
        ("uv run tool ARG", "program", "tool", ["run"]),
        ("java -Xmx1g -jar s.jar ARG", "script", "s.jar", ["-Xmx1g", "-jar"]),
        ("docker run -i --rm -e KEY=secret a/b:1 ARG", "image", "a/b:1", ["run", "-i", "--rm", "-e", "KEY"]),
        ("podman run -e NODE_OPTIONS=-r a ARG", "image", "a", ["run", "-e", "NODE_OPTIONS=-r"]),
        ("sh -c 'cd /p && A=1 exec node s.js ARG'", "script", "s.js", []),
        ("env A=1 ./server ARG", "program", "./server", []),
        ("etdi --home h publish m.json -- npx a ARG", "npm", "a", []),
        ("python -P -m etdi run inner -- node s.js ARG", "script", "s.js", []),
    ],
)
def test_the_entry_point_is_told_from_the_options_and_the_arguments(line, kind, entry, options):
    launch = parse(line)
    assert (launch.kind, launch.entry, launch.options) == (kind, entry, options)
    assert launch.words[launch.rest :] == ("ARG",)


@pytest.mark.parametrize(
    "line",
    [
        "sh -c 'a | b'",
        "sh -c 'node $SERVER'",
        "bash -lc 'node s.js'",
        "timeout 5 node s.js",
        "go run .",
        "npm start",
        "npx -p a -p b tool",
        "docker compose run s",
        "python -m runpy x",
        "python",
        "/elsewhere/etdi publish m.json -- npx a",
    ],
)
def test_what_is_not_understood_is_unknown(line):
    assert parse(line).kind == "unknown"


WORDS = "python node npx uvx uv run tool docker sh env etdi mcp java -jar -c -m -p --from -- - A=1 x.py ' exec tsx"


@given(st.lists(st.sampled_from([*WORDS.split(), ""]), min_size=1, max_size=6))
def test_any_command_has_an_entry_point_that_can_be_put_back(words):
    launch = commands.parse(tuple(words), lambda _word: True)
    packages.request_of(launch)
    assert launch.at == 0 or launch.running(launch.entry) == launch.words


def test_a_variable_counts_when_it_is_added_or_changed():
    accepted = CodePin(1, variables={"NODE_OPTIONS": ["a"]})
    assert settle(accepted, CodePin(1)) is accepted
    assert settle(accepted, CodePin(1, variables={"PYTHONPATH": ["a"]})) != accepted
    both = settle(accepted, CodePin(1, variables={"NODE_OPTIONS": ["b"]}))
    assert both != accepted
    assert settle(both, accepted) is both  # two hosts, each with a value of its own


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("/usr/lib/python3.11/site-packages/wall", "/usr/lib/python3.12/site-packages/wall", True),
        ("/u/.nvm/versions/node/v20.1.0/lib/wall", "/u/.nvm/versions/node/v22.3.1/lib/wall", True),
        ("/opt/wall/1.0.0", "/opt/wall/2.0.0", False),
    ],
)
def test_the_same_files_may_move_with_their_runtime(old, new, same):
    accepted = CodePin(1, root=old, files={"s": "1"})
    assert (settle(accepted, replace(accepted, root=new)) is accepted) == same
    assert settle(accepted, CodePin(1, root=new, files={"s": "2"})) != accepted


def test_a_lock_file_counts_once_it_is_accepted():
    accepted = CodePin(1, files={"s.py": "1"})
    locked = replace(accepted, files={"s.py": "1", "uv.lock": "1"})
    assert settle(accepted, locked) is accepted
    assert settle(locked, replace(locked, files={"s.py": "1", "uv.lock": "2"})) != locked
    assert settle(locked, accepted) != locked

"""The parser takes the word that the launcher takes, or says that it cannot tell."""

import json
import re
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etdi.features.pinning import arguments, commands, images, packages
from etdi.features.pinning.launch import context_of
from support import needs


def parse(line):
    return commands.parse(tuple(shlex.split(line)), lambda _word: True)


def output(*command):
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def misread(launcher, options):
    """The options after which etdi takes another word for the entry. `options` says for each whether it has a value.

    A launcher's next release may add a few. Those are safe, as they leave a command unpinned.
    """
    read = {name: parse(f"{launcher} {name} {'value' * valued} entry.py ARG") for name, valued in options.items()}
    unknown = [name for name, command in read.items() if command.unknown_option]
    assert len(options) > 15
    assert len(unknown) < len(options) / 10, unknown
    return [name for name, command in read.items() if command.arguments != ("ARG",) and name not in unknown]


def in_help(text):
    found = re.findall(r"^ {2,6}((?:-[\w.-]*\w(?:, )?)+)(?:\.\.\.)?( [<A-Za-z])?", text, re.MULTILINE)
    return {name: bool(value) for names, value in found for name in names.split(", ")}


@pytest.mark.parametrize(("verb", "launcher"), [("tool run", "uvx"), ("run", "uv run")])
def test_the_table_agrees_with_uvs_help(verb, launcher):
    uv = needs.program("uv", sysconfig.get_path("scripts"))
    assert misread(launcher, in_help(output(uv, *verb.split(), "--help"))) == []


def test_the_table_agrees_with_npms_definitions():
    definitions = Path(needs.program("npm")).resolve().parents[1] / "node_modules/@npmcli/config/lib/definitions"
    needs.need(definitions.is_dir(), "an npm with its own modules")
    query = "JSON.stringify(Object.values(require(process.argv[1]).definitions).map(d => [d.key, [d.type].flat()\
        .includes(Boolean)]))"
    listed = json.loads(output(needs.program("node"), "-p", query, definitions))
    # `--browser` takes a value only sometimes, and so is unknown.
    options = {f"--{name}": not is_flag for name, is_flag in listed if name not in ("browser", "call")}
    assert misread("npx", options) == misread("npm exec", options) == []


def test_the_table_agrees_with_nodes_own():
    query = "JSON.stringify([...require('internal/options').options ?? require('internal/options').getCLIOptionsInfo()\
        .options].map(([name, { type }]) => [name, type]))"
    listed = json.loads(output(needs.program("node"), "--expose-internals", "-p", query))
    # Types from 3 up have a value. Those below do nothing, are V8's, or are flags.
    options = {name: kind >= 3 for name, kind in listed if name.startswith("--") and name not in ("--eval", "--run")}
    documented = re.findall(r"--[\w.-]+", output("node", "--help"))
    assert misread("node", {name: valued for name, valued in options.items() if name in documented}) == []


def test_the_table_agrees_with_pythons_help():
    found = re.findall(r"^(-[A-Za-z]+)( [a-z]+)? *:", output(sys.executable, "-h"), re.MULTILINE)
    assert misread("python", {name: bool(value) for name, value in found if name not in ("-c", "-m")}) == []


@pytest.mark.parametrize(
    ("line", "kind", "entry"),
    [
        ("npx -y --min-release-age 7 cool ARG", "npm", "cool"),
        ("npx --before 2026-01-01 --tag next -p=cool tool ARG", "npm", "cool"),
        ("npx --no-audit cool ARG", "npm", "cool"),
        ("npm --yes exec --cache c cool -- ARG", "npm", "cool"),
        ("npm exec -p cool ARG", "npm", "cool"),  # to npm, that is `--parseable`
        ("pnpm --package=holder dlx tool ARG", "npm", "holder"),
        ("pnpm --package holder dlx --allow-build x tool ARG", "npm", "holder"),
        ("pnx cool ARG", "npm", "cool"),
        ("yarn dlx -qp holder tool ARG", "npm", "holder"),
        ("bunx --bun --minimum-release-age 60 cool ARG", "npm", "cool"),
        ("uvx --constraint c.txt -qp3.12 --no-binary-package x cool ARG", "pypi", "cool"),
        ("pipx run --cooldown 7 --backend uv cool ARG", "pypi", "cool"),
        ("uv run --no-extra dev --script tool ARG", "script", "tool"),
        ("uv run -p 3.12 npx cool ARG", "npm", "cool"),
        ("docker run -ie NAME image ARG", "image", "image"),
        ("docker container run --platform linux/amd64 image ARG", "image", "image"),
        ("docker -c run run --pids-limit -1 image ARG", "image", "image"),
        ("podman run --rmi --no-hosts --tls-verify image ARG", "image", "image"),
        ("cmd /d /s /c npx -y cool ARG", "npm", "cool"),
        ("cmd /D /S /C 'npx -y cool ARG'", "npm", "cool"),
        ("node --inspect-port 9229 --max-old-space-size=512 s.js ARG", "script", "s.js"),
        ("node --eval=code ARG", "inline", "code"),
        ("python -uW ignore -mpkg ARG", "module", "pkg"),
        ("deno run -A --config c.json s.ts ARG", "script", "s.ts"),
        ("ruby -r lib s.rb ARG", "script", "s.rb"),
    ],
)
def test_the_entry_is_the_launchers_own(line, kind, entry):
    launch = parse(line)
    assert (launch.kind, launch.entry, launch.arguments, launch.unknown_option) == (kind, entry, ("ARG",), None)
    assert launch.running(entry) == launch.words


def test_a_runners_options_are_listed_one_by_one():
    assert parse("uvx -qp3.12 --from=a -w b tool -x").runner_options == [
        ("-q", None),
        ("-p", "3.12"),
        ("--from", "a"),
        ("-w", "b"),
    ]
    assert parse("pnpm --registry R dlx --silent a").runner_options == [("--registry", "R"), ("--silent", None)]


@pytest.mark.parametrize(
    "line",
    [
        "npx --unheard-of hunter2 cool",
        "npx -Z hunter2 cool",
        "npx --tag --offline cool",
        "npm exec cool --registry hunter2",  # npm takes this for itself
        "npx --no-audit cool --registry hunter2",
        "uvx --unheard-of=hunter2 cool",
        "bunx --unheard-of hunter2 cool",
        "docker run --unheard-of image hunter2",
        "podman run --rootfs /folder hunter2",
        "uv run --unheard-of hunter2 s.py",
        "node -Z hunter2 s.js",
        "node --unheard-of s.js",
    ],
)
def test_an_unknown_option_leaves_the_command_unpinned_and_unchanged(disk, line):
    disk.write({"s.js": "", "s.py": ""})
    found = disk.find(line)
    assert (found.pin.unpinned, found.request, found.words) == ("option", None, tuple(line.split()))
    assert "hunter2" not in str(found.pin)


@pytest.mark.parametrize(
    "line",
    ["uvx python -m x", "uvx python@3.12 s.py", "uvx --from a python -m a", "npx -p a node s.js", "npx bun s.ts"],
)
def test_a_runner_that_starts_a_runtime_is_unpinned(disk, line):
    found = disk.find(line)
    assert (found.pin.unpinned, found.request) == ("launcher", None)


def test_an_image_is_pulled_for_the_commands_platform_and_daemon(disk):
    def described(architecture):
        return json.dumps([{"Os": "linux", "Architecture": architecture, "RepoDigests": [f"a@{architecture}"]}])

    engine = '#!/bin/sh\necho "$@" >>log\ncase "$3" in pull) cp pulled image;; *) cat image;; esac'
    disk.write({"docker": engine, "image": described("arm64"), "pulled": described("amd64")})
    words = ("./docker", "-c", "far", "container", "run", "--platform", "linux/amd64", "a")
    context = context_of(words, {"PATH": "/usr/bin:/bin"}, str(disk.folder), [])
    assert [images.resolve(context, packages.request_of(context.launch)) for _ in range(2)] == ["a@amd64"] * 2
    assert re.findall(".*pull.*", (disk.folder / "log").read_text()) == ["-c far pull --platform=linux/amd64 a"]


WORDS = """npx npm exec pnpm dlx bun x uv uvx run tool docker container cmd /c /d python node tsx mcp -- - -p -p= -c -m
    -ie -e --package --from --no-audit --x --stdio true a a.py a:1 a://b ://"""


@settings(max_examples=1000)
@given(st.lists(st.sampled_from([*WORDS.split(), "", "npx a", "' "]), min_size=1, max_size=7))
def test_any_command_can_be_read(words):
    launch = commands.parse(tuple(words), lambda _word: True)
    assert launch.at < launch.rest <= len(launch.words)
    assert launch.at == 0 or launch.running(launch.entry) == launch.words
    assert not (launch.names_its_code and launch.kind == "unknown")
    assert all(isinstance(each, str) for each in (*arguments.started(launch), *arguments.addresses(launch.arguments)))

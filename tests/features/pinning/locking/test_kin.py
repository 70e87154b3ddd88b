"""The installer that stands in for pnpm, Yarn and Bun. A test that compares it with a launcher needs that on PATH."""

import shlex
import shutil
import subprocess

import pytest

from etdi.core.errors import ServerError
from support.host import code
from support.registries import Npm

WALL = "@acme/wall"


def launcher(name, project, major=0):
    """Return the path of a launcher. These are large, so CI does without them too."""
    program = shutil.which(name) or pytest.skip(f"needs the program {name}")
    if major:
        version = subprocess.check_output([program, "--version"], cwd=project.folder, env=project.variables, text=True)
        if int(version.partition(".")[0]) < major:
            pytest.skip(f"needs {name} {major} or newer")
    return program


@pytest.fixture
def private(project, npm):
    """A second registry. Both have releases that are 30 days, 3 days and 2 hours old. `npm` is the default."""
    with Npm() as private:
        for registry, word in ((npm, "public"), (private, "private")):
            for major, age in ((1, 30), (2, 3), (3, 0.1)):
                registry.publish(f"{major}.0.0", f"{word} {major}", name=WALL, age=age)
        project.write("~/.npmrc", f"registry={npm.url}\n")
        project.write("~/.yarnrc.yml", f"npmRegistryServer: {npm.url}\nunsafeHttpWhitelist: [127.0.0.1]\n")
        project.write("package.json", "{}")
        project.env |= {"npm_config_registry": None, "npm_config_userconfig": None, "DO_NOT_TRACK": "1"}
        project.env |= {"YARN_ENABLE_TELEMETRY": "0", "pnpm_config_update_notifier": "false"}
        yield private


def test_pnpm_has_its_own_default_cooldown(project, private):
    pnpm = launcher("pnpm", project, 11)
    project.env["npm_config_min_release_age"] = "7"  # only npm reads this
    assert project.agreed(pnpm, "dlx", WALL) == "public 2"
    assert project.agreed(pnpm, "dlx", f"{WALL}@3.0.0") == "public 3"


def test_pnpm_has_the_projects_settings_and_runs_none_of_its_code(project, private):
    command = (launcher("pnpm", project, 11), "dlx", WALL)
    project.write(".npmrc", f"@acme:registry={private.url}\r\n{private.url[5:]}/:_authToken=dummy\r\n")
    project.write("pnpm-workspace.yaml", "\ufeffminimumReleaseAge: 10000\r\n")
    assert project.agreed(*command) == "private 1"
    project.write(".pnpmfile.cjs", f"require('fs').writeFileSync({str(project.ran)!r}, '')")
    assert project.installer(*command).unknown_option is None
    assert not project.ran.exists()


@pytest.mark.parametrize("setting", ["minimumReleaseAgeExclude: [part]", "trustPolicy: no-downgrade"])
def test_a_setting_of_pnpm_that_npm_lacks_is_named(project, private, setting):
    project.write("~/.config/pnpm/config.yaml", setting)
    assert (
        project.installer(launcher("pnpm", project, 11), "dlx", WALL).unknown_option
        == setting.partition(":")[0].lower()
    )


def test_yarn_has_its_own_settings(project, private):
    command = (launcher("yarn", project, 4), "dlx", WALL)
    project.write("~/.npmrc", f"@acme:registry={private.url}")  # Yarn does not read this
    assert project.agreed(*command) == "public 2"
    project.write("yarn.lock", "")
    project.write(".yarnrc.yml", f"npmRegistryServer: {private.url}\nnpmMinimalAgeGate: 7d")
    assert project.agreed(*command) == "private 1"
    project.write(".yarnrc.yml", f"npmScopes:\n  acme:\n    npmRegistryServer: {private.url}")
    assert project.installer(*command).unknown_option == "npmScopes"


@pytest.mark.parametrize("is_compared", [False, True])
def test_bun_has_the_users_settings_and_none_of_the_projects(project, npm, private, is_compared):
    scopes = f'[install.scopes]\nacme = {{ url = "{private.url}/", token = "$TOKEN" }}'
    project.write("~/.bunfig.toml", f"[install]\nminimumReleaseAge = 86400\n{scopes}")
    project.write(".npmrc", f"@acme:registry={npm.url}")
    project.env |= {"TOKEN": "dummy", "npm_config_min_release_age": "7"}
    if is_compared:
        assert project.agreed(launcher("bunx", project), WALL) == "private 2"
    else:
        assert project.installer("bunx", WALL).lock().version == "2.0.0"
        assert f"/{WALL}" in private.requests
        assert npm.requests == []


@pytest.mark.parametrize(
    ("words", "bunfig", "named"),
    [
        (["--bun", WALL], "", "--bun"),
        ([WALL], '[install]\nminimumReleaseAgeExcludes = ["part"]', "minimumReleaseAgeExcludes"),
        ([WALL], '[install]\nregistry = "http://127.0.0.1:9"', "registry"),  # and ~/.npmrc names another
        ([WALL], "[install", "the configuration of bunx"),
    ],
)
def test_what_cannot_be_honoured_is_named_and_never_locked(project, npm, private, words, bunfig, named):
    project.write("~/.bunfig.toml", bunfig)
    installer = project.installer("bunx", *words)
    assert installer.unknown_option == named
    with pytest.raises(ServerError, match="cannot honour"):
        installer.lock()
    assert npm.requests == []


def test_without_npm_the_launcher_runs_unpinned(world):
    server, bunx = world.server(), world.folder / "bin" / "bunx"
    bunx.parent.mkdir()
    bunx.write_text(f"#!/bin/sh\nexec {shlex.join(server.command)}")
    bunx.chmod(0o700)
    command = ["env", f"PATH={bunx.parent}", str(bunx), WALL]
    notes = world.json("review", "demo", "--json", "--", *command)["notes"]
    assert any("unpinned" in note["text"] and note["level"] == "warning" for note in notes)
    world.accept("demo", command)
    assert code(world.call_once(command)) is None

"""The installer that stands in for npx, against the real npx."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from etdi.core.errors import ServerError
from etdi.features.pinning.locking import npm as npm_module
from etdi.features.pinning.locking import tools
from etdi.features.pinning.locking.installer import NeedsScripts, NoRelease
from support.registries import Npm, days_ago

NPX = ("npx", "-y", "wall@latest")


@pytest.mark.parametrize("given_by", ["file", "variable", "option"])
def test_a_cooldown_chooses_what_npx_runs(project, npm, given_by):
    npm.publish("2.0.0", age=1)
    options = [f"--before={days_ago(7)}"] if given_by == "option" else []
    if given_by == "file":
        project.write(".npmrc", f"\ufeffbefore = {days_ago(7)}\r\n")
    if given_by == "variable":
        project.env["NPM_CONFIG_BEFORE"] = days_ago(7)
    command = ("npx", "-y", *options, "wall@latest")
    assert project.installer(*command).lock().version == project.says(*command) == "1.0.0"


def test_a_date_replaces_the_cooldown_and_the_lock_still_installs(project, npm):
    npm.publish("2.0.0", age=5)
    npm.publish("3.0.0", age=1)
    project.write(".npmrc", "min-release-age=7")
    installer = project.installer(*NPX)
    lock = installer.lock(before=datetime.now(UTC) - timedelta(days=3))
    assert project.copy_says(installer, project.install(installer, lock)) == "2.0.0"


def test_engines_and_ranges_choose_what_npx_runs(project, npm):
    npm.publish("1.2.0")
    npm.publish("1.1.0")
    npm.deprecate("1.2.0", "Do not use.")
    ranged = project.installer("npx", "wall@^1")
    assert ranged.lock().version == ranged.release().version == project.says("npx", "-y", "wall@^1") == "1.1.0"
    release = ranged.release("1.2.0")
    assert release.deprecated == "Do not use."
    assert (datetime.now(UTC) - release.published).days == 30

    npm.publish("2.0.0", name="@acme/wall")
    npm.publish("3.0.0", name="@acme/wall", engines={"node": ">=999"})
    command = ("npx", "-y", "@acme/wall")
    assert project.installer(*command).lock().version == project.says(*command) == "2.0.0"


def test_a_private_registry_wins_over_a_public_package_of_the_same_name(project, npm):
    npm.publish("9.0.0", "public", name="@acme/wall")
    with Npm() as private:
        private.publish("1.0.0", "private", name="@acme/wall")
        assert project.agreed("npx", "-y", f"--@acme:registry={private.url}", "@acme/wall") == "private"


def test_a_workspace_has_the_registry_of_its_root(project, npm):
    npm.publish("9.0.0", "public", name="@acme/wall")
    with Npm() as private:
        private.publish("1.0.0", name="@acme/wall")
        project.write("package.json", '{"workspaces": ["member"]}')
        project.write(".npmrc", f"@acme:registry={private.url}")
        project.folder = project.write("member/package.json", '{"name": "member"}').parent
        command = ("npx", "-y", "@acme/wall")
        assert project.installer(*command).lock().version == project.says(*command) == "1.0.0"


def test_the_projects_npmrc_chooses_the_registry_and_adds_no_code_and_no_login(project, npm):
    hook = project.write("hook.js", f"require('fs').writeFileSync({str(project.ran)!r}, '')")
    shell = project.write("shell", f"#!/bin/sh\ntouch {project.ran}")
    shell.chmod(0o700)
    with Npm() as private:
        private.publish("1.0.0", "private", name="@acme/wall", scripts={"postinstall": "node -e 0 && touch built"})
        lines = [f'"@acme:registry" = {private.url}', f"{private.url[5:]}/:_authToken=dummy-token"]
        lines += [f"node-options=--require {hook}", f"script-shell={shell}", f"git={shell}"]
        project.write(".npmrc", "\ufeff" + "\r\n".join(lines))
        installer = project.installer("npx", "@acme/wall")
        lock = installer.lock()
        copy = project.install(installer, lock, lock.scripts)
    assert project.copy_says(installer, copy) == "private"
    assert (copy / "node_modules/@acme/wall/built").exists()
    assert not project.ran.exists()
    assert "dummy-token" not in "".join([lock.text, *(file.read_text() for file in copy.rglob("*") if file.is_file())])


def test_only_the_named_scripts_run(project, npm):
    for name in ("one", "two"):
        npm.publish("1.0.0", name=name, scripts={"postinstall": f"touch {project.root / name}"})
    npm.publish("2.0.0", dependencies={"one": "npm:two@1", "alias": "npm:one@1"})
    installer = project.installer(*NPX)
    lock = installer.lock()
    assert lock.scripts == ["one@1.0.0", "two@1.0.0"]
    project.install(installer, lock, ["one@1.0.0"])
    assert [name for name in ("one", "two") if (project.root / name).exists()] == ["one"]


def test_a_dependency_from_git_is_built_only_once_it_is_named(project, npm):
    scripts = {"prepare": f"touch {project.ran} && echo 'module.exports = \"built\"' > index.js"}
    manifest = project.write(
        "~/part/package.json", json.dumps({"name": "part", "version": "1.0.0", "scripts": scripts})
    )
    commit = "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm t"
    subprocess.run(commit, shell=True, cwd=manifest.parent, env=project.variables, check=True)
    npm.publish("2.0.0", dependencies={"part": f"git+file://{manifest.parent}"})
    project.env["npm_config_allow_git"] = "all"
    installer = project.installer(*NPX)
    lock = installer.lock()
    with pytest.raises(NeedsScripts) as refused:
        project.install(installer, lock)
    assert refused.value.quoted == "part@1.0.0"
    assert not project.ran.exists()
    assert project.copy_says(installer, project.install(installer, lock, lock.scripts)) == "2.0.0 built"


def test_other_contents_than_the_lock_names_are_refused(project, npm):
    installer = project.installer(*NPX)
    lock = installer.lock()
    npm.publish("1.0.0", "swapped")
    with pytest.raises(ServerError, match="other contents than the lock names"):
        project.install(installer, lock)


@pytest.mark.parametrize(("status", "cause"), [(503, "cannot be reached"), (401, "refused the login")])
def test_a_failing_registry_is_named_without_its_login(project, npm, status, cause):
    npm.status = status
    project.env["npm_config_registry"] = npm.url.replace("//", "//user:dummy-password@") + "/dummy-token/"
    with pytest.raises(ServerError, match=cause) as failed:
        project.installer(*NPX).lock()
    assert "dummy" not in f"{failed.value} {failed.value.quoted}"


def test_a_registry_that_hangs_is_given_up(project, npm, monkeypatch):
    installer = project.installer(*NPX)
    lock = installer.lock()
    npm.flowing.clear()
    monkeypatch.setitem(npm_module._DEFAULTS, "npm_config_fetch_timeout", "500")
    with pytest.raises(ServerError, match="did not answer in time"):
        project.install(installer, lock)
    monkeypatch.setattr(tools, "INSTALL_SECONDS", 0.2)
    with pytest.raises(ServerError, match="was given up"):
        project.install(installer, lock)


@pytest.mark.parametrize("version", ["--force", "npm:other@1", "file:..", "1.0.0 || 2", "1.tgz", "1.0\n-e ."])
def test_text_that_is_no_version_reaches_no_package_manager(project, npm, version):
    with pytest.raises(ServerError, match="not a version number"):
        project.installer(*NPX).lock(version)
    assert npm.requests == []


def test_a_missing_release_is_told_from_a_failure(project, npm):
    with pytest.raises(NoRelease):
        project.installer(*NPX).release("7.0.0")


def test_the_prepared_folder_is_the_one_that_npx_uses(project, npm):
    npm.publish("2.0.0", scripts={"postinstall": f"touch {project.ran}"})
    installer = project.installer(*NPX)
    root = installer.prepare_launcher(run_scripts=False)
    [folder] = installer.launcher_folders(installer.cache())
    program = root / "node_modules/wall/s.js"
    assert folder.root == root
    assert not folder.was_written("node_modules/wall/s.js", program.stat())
    program.write_text(program.read_text().replace('"2.0.0"', '"prepared"'))
    assert project.says(*NPX) == "prepared"
    program.with_name("notes.txt").touch()
    assert folder.was_written("node_modules/wall/notes.txt", program.with_name("notes.txt").stat())
    assert not project.ran.exists()

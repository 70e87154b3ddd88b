"""The installer that stands in for uvx, against the real uvx."""

import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from etdi.core.errors import ServerError
from etdi.features.pinning.locking.installer import NeedsScripts
from support.registries import Index, days_ago


@pytest.fixture(autouse=True)
def _one_python(index, monkeypatch):
    """Spare uv the search for Python, in which it starts each one on PATH."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).resolve().parent), prepend=":")


@pytest.mark.parametrize("limit", ["option", "file", "constraints", "with", "dependency", "python"])
def test_a_limit_chooses_what_uvx_runs(project, index, wheels, limit):
    index.publish("1.0", name="young", age=1)
    fields = {"dependency": {"requires": ["young"]}, "python": {"python": ">=3.99"}}.get(limit, {"age": 1})
    wheels("2.0", **fields)
    project.write("limits.txt", "\ufeff# A comment\r\nwall<2\r\n")
    if limit == "dependency":
        project.env["UV_EXCLUDE_NEWER"] = days_ago(7)
    if limit == "file":
        config = project.root / "user.uv.toml"
        config.write_text(f'exclude-newer = "{days_ago(7)}"\n{config.read_text()}')
    options = {
        "option": ["--exclude-newer", days_ago(7)],
        "constraints": ["--constraints", "limits.txt"],
        "with": ["--with", "wall<2,young"],
    }
    assert project.agreed(index.uvx, *options.get(limit, ()), "wall") == "1.0"


def test_a_date_replaces_the_cooldown_and_the_lock_still_installs(project, index, wheels):
    wheels("2.0", age=5)
    wheels("3.0", age=1)
    project.env["UV_EXCLUDE_NEWER"] = days_ago(7)
    installer = project.installer(index.uvx, "wall")
    lock = installer.lock(before=datetime.now(UTC) - timedelta(days=3))
    assert project.copy_says(installer, project.install(installer, lock)) == "2.0"


def test_added_packages_are_locked(project, index):
    for name in ("one", "two"):
        index.publish("1.0", name=name)
    project.write("more.txt", "two>=1")
    installer = project.installer(index.uvx, "--with", "one>=1,<2", "--with-requirements", "more.txt", "wall")
    assert installer.unknown_option is None
    assert installer.lock().dependencies == {"one": "1.0", "two": "1.0"}


@pytest.mark.parametrize("option", ["-i", "--index", "-f"])
def test_a_private_index_wins_over_a_public_package_of_the_same_name(project, index, wheels, option):
    wheels("9.0", "public")
    with Index() as private:
        wheels("2.0", "private", to=private)
        (project.folder / "wall-2.0-py3-none-any.whl").write_bytes(private.files["/wall-2.0-py3-none-any.whl"])
        address = private.url.replace("//", "//user:dummy-password@") + "/simple"
        project.env |= {"UV_CONFIG_FILE": None, "UV_INDEX_URL": f"{index.url}/simple"}
        command = (index.uvx, *(["--no-index", "-f", "."] if option == "-f" else [option, address]), "wall")
        assert project.agreed(*command) == "private"
        assert "dummy" not in project.installer(*command).lock().text


def test_what_uvx_ignores_is_ignored(project, index, wheels):
    wheels("2.0")
    with Index() as other:
        wheels("9.0", to=other)
        elsewhere = f'[[index]]\nurl = "{other.url}/simple"\n'
        project.write("uv.toml", elsewhere)
        project.write(".python-version", "3.99")
        users = (project.root / "user.uv.toml").read_text()
        pip = f'[pip]\nindex-url = "{other.url}/simple"\nresolution = "lowest"\nno-deps = true\n'
        project.write("~/.config/uv/uv.toml", f'find-links = ["wheels"]\n{users}{pip}')
        project.write("~/.config/uv/wheels/empty", "")
        project.env["UV_CONFIG_FILE"] = None
        assert project.agreed(index.uvx, "wall") == "2.0"
        assert other.requests == []


@pytest.mark.parametrize("switch", ["", 'no-binary-package = ["part"]', '[pip]\nno-binary = ["part"]'])
def test_a_source_archive_is_built_only_once_it_is_named(project, index, wheels, switch):
    index.publish_source("1.0", project.ran, name="part")
    wheels("2.0", requires=["part"])
    config = project.root / "user.uv.toml"
    config.write_text(config.read_text() + switch if "[pip]" in switch else f"{switch}\n{config.read_text()}")
    project.env |= {} if switch else {"UV_NO_BINARY_PACKAGE": "part", "UV_NO_BINARY": "1"}
    installer = project.installer(index.uvx, "wall")
    with pytest.raises(NeedsScripts) as refused:
        installer.lock()
    assert refused.value.quoted == "part"
    assert not project.ran.exists()

    lock = installer.lock(may_build=True)
    project.ran.unlink()
    with pytest.raises(NeedsScripts):
        project.install(installer, lock)
    assert not project.ran.exists()
    assert project.copy_says(installer, project.install(installer, lock, ["part@1.0"])) == "2.0 part-1.0"


def test_a_release_without_a_wheel_is_passed_over_only_if_uvx_would(project, index, wheels):
    index.publish_source("2.0", project.ran)
    installer = project.installer(index.uvx, "wall")
    assert installer.release().version == "2.0"
    with pytest.raises(NeedsScripts):
        installer.lock()
    assert project.agreed(index.uvx, "--no-build", "wall") == "1.0"
    assert not project.ran.exists()


def test_a_source_archive_at_an_address_is_not_built(project, index):
    index.publish_source("1.0", project.ran, name="part")
    index.publish("2.0", requires=[f"part @ {index.url}/part-1.0.tar.gz"])
    with pytest.raises(ServerError):
        project.installer(index.uvx, "wall==2.0").lock()
    assert not project.ran.exists()


@pytest.mark.parametrize(
    "options",
    [["--with", "./part"], ["--with", "part-1.0.tar.gz"], ["--offline"], ["--directory", "."], ["-c", "builds.txt"]],
)
def test_what_cannot_be_honoured_is_named(project, index, options):
    project.write("builds.txt", "--no-binary part")
    assert project.installer(index.uvx, *options, "wall").unknown_option == options[0]


@pytest.mark.parametrize("entry", ["wall@2.0", "wall@latest"])
def test_a_release_that_needs_a_missing_python_says_so(project, index, wheels, entry):
    wheels("2.0", python=">=3.99")
    with pytest.raises(ServerError) as failed:
        project.installer(index.uvx, entry).lock()
    assert "No interpreter found for Python >=3.99" in failed.value.quoted


def test_a_release_has_its_time_and_why_it_was_yanked(project, index, wheels):
    wheels("2.0", age=4)
    index.yank("2.0", "It loses data.")
    installer = project.installer(index.uvx, "wall")
    yanked, newest = installer.release("2.0"), installer.release()
    assert (yanked.deprecated, (datetime.now(UTC) - yanked.published).days) == ("It loses data.", 4)
    assert (newest.version, newest.deprecated) == ("1.0", None)


def test_other_contents_than_the_lock_names_are_refused(project, index, wheels):
    installer = project.installer(index.uvx, "wall")
    lock = installer.lock()
    wheels("1.0", "swapped")
    project.env["UV_NO_VERIFY_HASHES"] = "1"
    with pytest.raises(ServerError, match="other contents than the lock names"):
        project.install(project.installer(index.uvx, "wall"), lock)


@pytest.mark.parametrize(
    ("status", "cause"), [(503, "cannot be reached"), (401, "refused the login"), (None, "in time")]
)
def test_a_failing_index_is_named_without_its_login(project, index, status, cause):
    index.status = status
    index.flowing.clear()
    project.env |= {"UV_HTTP_TIMEOUT": "1", "UV_HTTP_RETRIES": "0"}
    address = index.url.replace("//", "//user:dummy-password@") + "/simple"
    with pytest.raises(ServerError, match=cause) as failed:
        project.installer(index.uvx, "--default-index", address, "wall").lock()
    assert "dummy" not in f"{failed.value} {failed.value.quoted}"


def test_an_env_file_sets_what_it_does_for_uvx_but_loads_no_code(project, index):
    code = "def main():\n    open(os.environ['WALL_LOG'], 'w').write(json.dumps([*map(os.getenv, 'ABCDEFGH')]))\n"
    index.publish("2.0", code=code)
    lines = ["A=first", "B='pa$$ ${A}'", 'export C="${E}-$E \\$E" # a comment', "D=first", "E=file", "F=1", "F=2", "G="]
    project.write("one.env", "\r\n".join([*lines, "PYTHONPATH=."]))
    project.write("two.env", "D=second")
    project.env |= {"E": "set", "PYTHONPATH": None}
    command = (index.uvx, "--env-file", "one.env", "--env-file", "two.env", "wall")
    assert json.loads(project.agreed(*command))[:5] == ["first", "pa$$ ${A}", "set-set $E", "second", "set"]
    installer = project.installer(*command)
    assert "PYTHONPATH" not in installer.command(project.install(installer, installer.lock()))[1]


def test_the_prepared_folder_is_the_one_that_uvx_uses(project, index):
    index.publish("2.0", code="def main():\n    open(os.environ['WALL_LOG'], 'w').write(__file__)\n")
    installer = project.installer(index.uvx, "wall@latest")
    root = installer.prepare_launcher(run_scripts=False)
    module = Path(project.says(index.uvx, "wall@latest")).resolve()
    [folder] = installer.launcher_folders(installer.cache())
    place = module.parent.relative_to(root).as_posix()
    assert folder.root == root
    assert place in folder.own
    assert not folder.was_written(f"{place}/__init__.py", module.stat())
    assert folder.was_written(f"{place}/notes.txt", module.stat())

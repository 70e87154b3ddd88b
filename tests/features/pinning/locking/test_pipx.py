"""The installer that stands in for `pipx run`, against the real pipx."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from etdi.core.errors import ServerError
from etdi.features.pinning.locking.installer import NeedsScripts
from support.registries import Index


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """The environment in which pipx keeps pip. It gets the pip of pipx's own environment, so none is downloaded."""
    own = Path(shutil.which("pipx") or pytest.skip("needs the program pipx")).resolve().parents[1]
    parts = [*own.glob("lib/*/site-packages/pip"), *own.glob("lib/*/site-packages/pip-*.dist-info")]
    if not parts:
        pytest.skip("needs pipx in a virtual environment that has pip")
    folder = tmp_path_factory.mktemp("shared")
    subprocess.run([own / "bin/python", "-m", "venv", "--without-pip", folder], check=True)
    for part in parts:
        shutil.copytree(part, folder / part.relative_to(own))
    (folder / "bin/pip").touch()
    return folder


@pytest.fixture
def pipx(project, index, wheels, shared):
    project.write("~/.config/pip/pip.conf", f"[global]\nindex-url = {index.url}/simple\n")
    project.env |= {"PIPX_SHARED_LIBS": str(shared), "PIPX_DISABLE_SHARED_LIBS_AUTO_UPGRADE": "1"}
    project.env |= {"PIPX_DEFAULT_BACKEND": "pip", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    return shutil.which("pipx"), "run"


def test_pips_own_settings_choose_what_pipx_runs(project, index, wheels, pipx):
    wheels("9.0", "public")
    with Index() as private:
        private.publish("1.0", name="part")
        wheels("2.0", "private", to=private, requires=["part"])
        wheels("3.0", to=private)
        address = private.url.replace("//", "//user:dummy-password@")
        project.write("~/.config/pip/pip.conf", f"[global]\nindex-url = {address}/simple\n")
        project.env["PIP_CONSTRAINT"] = str(project.write("limits.txt", "wall<3"))
        assert project.agreed(*pipx, "wall") == "private part-1.0"
    assert index.requests == []


def test_a_cooldown_and_a_yanked_release(project, index, wheels, pipx):
    wheels("2.0", age=1)
    assert project.agreed(*pipx, "--cooldown=7", "wall") == "1.0"
    index.yank("2.0", "It loses data.")
    assert project.installer(*pipx, "wall").release("2.0").deprecated == ""


def test_uvs_settings_count_where_pipx_uses_uv(project, index, wheels, pipx):
    wheels("2.0", age=1)
    project.write("~/.config/pip/pip.conf", f"[global]\nindex-url = {index.url}/nothing\n")
    project.env |= {"PIPX_DEFAULT_BACKEND": None, "PATH": f"{Path(index.uvx).parent}:{os.environ['PATH']}"}
    assert project.agreed(*pipx, "--cooldown=7", "wall") == "1.0"


@pytest.mark.parametrize("source", ["package", "dependency", "address"])
def test_a_source_archive_is_built_only_once_it_is_named(project, index, pipx, source):
    name = "wall" if source == "package" else "part"
    index.publish_source("2.0", project.ran, name=name)
    if source != "package":
        index.publish("2.0", requires=["part" if source == "dependency" else f"part @ {index.url}/part-2.0.tar.gz"])
    project.env["PIP_NO_BINARY"] = "part"
    installer = project.installer(*pipx, "wall")
    with pytest.raises(NeedsScripts):
        installer.lock()
    assert not project.ran.exists()

    lock = installer.lock(may_build=True)
    project.ran.unlink()
    with pytest.raises(NeedsScripts):
        project.install(installer, lock)
    assert not project.ran.exists()
    assert list(project.install(installer, lock, lock.scripts).glob(f"lib/*/site-packages/{name}-2.0.dist-info"))


def test_failures_are_named(project, index, wheels, pipx):
    installer = project.installer(*pipx, "wall")
    lock = installer.lock()
    wheels("1.0", "swapped")
    with pytest.raises(ServerError, match="other contents than the lock names"):
        project.install(installer, lock)
    assert installer.release().version == "1.0"
    index.status = 503
    with pytest.raises(ServerError, match="cannot be reached"):
        installer.release()


def test_what_cannot_be_honoured_is_named(project):
    project.env["PATH"] = str(project.folder)
    assert project.installer("pipx", "run", "--editable", "wall").unknown_option == "--editable"
    assert project.installer("pipx", "run", "wall").unknown_option == "pipx environment"

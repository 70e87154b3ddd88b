"""Edits of etdi.toml change what was asked for and nothing else, or fail and change nothing."""

from contextlib import closing, suppress

import pytest

from etdi.core.errors import ConfigError
from etdi.store import config_editor
from etdi.store.home import Home

HOST, URL = ("servers", "a.b", "host"), "postgresql://127.0.0.1:1/etdi"


@pytest.fixture
def edit(tmp_path):
    def edit(text, changes):
        path = tmp_path / "etdi.toml"
        path.write_bytes(text.encode())
        with closing(Home(tmp_path)) as home:
            config_editor.edit(home, changes)
        return path.read_bytes().decode()

    return edit


@pytest.mark.parametrize(
    "text",
    [
        "",
        "\ufeff# mine\r\nnotify = false  # quiet\r\n",
        "[servers.'a.b']\nask = 'policy'  # mine\n\n[approval]\nwait_seconds = 1\n",
        "[servers.x]\npin = false\n[approval]\nwait_seconds = 1\n[servers.y]\npin = false\n",
        "servers = { x = { pin = false } }\n",
    ],
)
def test_a_value_comes_and_goes_and_the_rest_stays(edit, tmp_path, text):
    marked = edit(text, {HOST: "dsh"})
    assert Home(tmp_path).config().server("a.b").host == "dsh"
    assert "".join(edit(marked, {HOST: None}).split()) == "".join(text.split())
    assert marked.count("\r\n") in (0, marked.count("\n"))


def test_a_top_key_does_not_land_in_the_last_table(edit, tmp_path):
    edit("[servers.x]\npin = false\n", {("store",): URL})
    assert Home(tmp_path).config().store == URL


def test_a_table_added_among_dotted_keys_does_not_swallow_the_keys_after_them(edit, tmp_path):
    with suppress(ConfigError):  # tomlkit may be unable to make this edit
        edit("servers.x.pin = false\nnotify = false\n", {HOST: "dsh"})
    assert Home(tmp_path).config().defaults.notify is False


def test_a_comment_outlives_the_table_that_it_stood_in(edit):
    assert edit('[servers."a.b"]\nhost = "dsh"\n# ask = "policy"\n', {HOST: None}).strip() == '# ask = "policy"'


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("# mine\n", {("store",): "mysql://x"}),
        ("# mine\n", {("servers", "a", "sandbox"): "yes"}),
        ("a =", {HOST: "dsh"}),
    ],
)
def test_a_bad_file_or_result_is_not_written(edit, tmp_path, text, changes):
    with pytest.raises(ConfigError):
        edit(text, changes)
    assert (tmp_path / "etdi.toml").read_text() == text

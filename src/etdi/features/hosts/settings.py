"""The few edits that etdi makes to the user's own `etdi.toml`."""

from collections.abc import Collection

from etdi.core import config
from etdi.features.hosts import editing, protected_files
from etdi.store.home import Home


def update(home: Home, *, join_dsh: Collection[str] = (), leave_dsh: Collection[str] = ()) -> None:
    """Mark servers as DSH's, or take that mark away."""
    home.config()  # a bad file is reported in its reader's words
    path = home.path / "etdi.toml"
    with home.database.transaction():  # for its lock
        content, data = protected_files.read(path)
        for name in join_dsh:
            data.setdefault("servers", {}).setdefault(name, {})["host"] = "dsh"
        for name in leave_dsh:
            table = data.get("servers", {}).get(name, {})
            if table.pop("host", None) and not table:
                del data["servers"][name]
        if data.get("servers") == {}:
            del data["servers"]
        if (edited := editing.rewrite(content, ".toml", data)) != content:
            config.parse(edited, str(path))
            protected_files.write(path, edited)

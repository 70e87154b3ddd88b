"""Keeps track of which servers are DSH's. They get the `lockdown` profile, and form a group of their own.

`etdi protect` and `unprotect` write that into etdi.toml, as `host = "dsh"`. A server that comes or goes between those
commands is noted in the store instead, and `Home.generation` puts the two together.
"""

from collections.abc import Collection

from etdi.store.home import Home


def note_arrival(home: Home, name: str) -> None:
    """Note in the store that DSH has this server."""
    if home.config().server(name).host:
        home.host_changes.forget_dsh_servers([name])
    else:
        home.host_changes.set_dsh_server(name, is_present=True)


def note_removal(home: Home, name: str) -> None:
    """Note in the store that DSH no longer has this server, so that its table in etdi.toml blocks no other."""
    if home.config().server(name).host:
        home.host_changes.set_dsh_server(name, is_present=False)
    else:
        home.host_changes.forget_dsh_servers([name])


def write_to_config(home: Home, arrivals: Collection[str] = ()) -> None:
    """Mark `arrivals` as DSH's in etdi.toml, and take the mark from each server that has left DSH."""
    from etdi.store import config_editor  # a gateway imports this module, and has no use for tomlkit

    with home.database.transaction():
        left = [name for name, is_present in home.host_changes.dsh_servers().items() if not is_present]
        hosts = dict.fromkeys(left) | dict.fromkeys(arrivals, "dsh")
        config_editor.edit(home, {("servers", name, "host"): host for name, host in hosts.items()})
        home.host_changes.forget_dsh_servers(hosts)

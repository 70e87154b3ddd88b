"""What `etdi doctor` finds in the settings for data flow."""

from collections.abc import Iterator

from etdi.store.home import Home


def findings(home: Home) -> Iterator[tuple[str, str]]:
    """Each problem with its fix."""
    config = home.config()
    used = {label for table in config.tools.values() for label in table.get("labels", ())}
    if config.session.data_flow != "allow" and (unused := sorted({"untrusted", "private", "egress"} - used)):
        problem = f"`data_flow` stops nothing, as no tool is labelled {' or '.join(unused)}"
        yield problem, f'set `labels` under [tools."SERVER/TOOL"] in {home.path / "etdi.toml"}'

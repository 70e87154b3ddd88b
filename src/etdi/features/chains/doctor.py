"""What `etdi doctor` finds in the settings for chains."""

from collections.abc import Iterator

from etdi.features.chains.rules import parse
from etdi.store.home import Home, WatchedFile


def findings(home: Home) -> Iterator[tuple[str, str]]:
    """Each problem with its fix. Raises `ConfigError` for a bad file."""
    path, config = home.path / "chains.json", home.config()
    if (rules := WatchedFile(path, parse, None).read()) is None:
        fix = f"write {path}; {{}} denies every nested call"
        if any(settings.profile == "strict" for settings in (config.defaults, *config.servers.values())):
            yield "the strict profile denies every call, as there is no chains.json", fix
        elif config.serve.auth and config.serve.auth.tool_clients:
            yield "`tool_clients` binds no tool, as there is no chains.json", fix
    elif rules.privilege_escalation_policy.allow_escalation and not rules.privilege_escalation_policy.approvers:
        yield "`allowEscalation` allows nothing without an approver", f"name roles under `approvers` in {path}"

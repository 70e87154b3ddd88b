"""Finds rules that would silently not apply, for `etdi doctor`."""

from collections.abc import Iterator
from contextlib import suppress

from etdi.core.errors import ConfigError
from etdi.features.policy import engines, lint
from etdi.features.policy.accepted import accepted_tools
from etdi.store import policy_files
from etdi.store.home import Home


def findings(home: Home) -> Iterator[tuple[str, str]]:
    """Yield each problem with its fix."""
    config, path = home.config(), home.path / policy_files.FOLDER
    rules = []
    if config.policy.engine == "cedar":
        for name in policy_files.strays(path):
            yield f"{path / name} is not read as a policy", "rename it to end in .cedar"
        with suppress(ConfigError):  # the policy's status reports it
            rules = engines.parse(policy_files.read(path))[0]
        if not rules:
            return
    for problem in lint.uncovered(rules, accepted_tools(home), config):
        yield problem, f"{lint.COVER}, in {home.path / 'etdi.toml'}"

"""Reading a secret from the environment variable that the configuration names."""

import os
from collections.abc import Mapping

from etdi.core.errors import ConfigError


def read_secret(variable: str, setting: str, environment: Mapping[str, str] = os.environ) -> str:
    """Return the variable's value, which must not be empty. `setting` is the key of `etdi.toml` that names it."""
    if value := environment.get(variable, "").strip():
        return value
    raise ConfigError(f"etdi.toml: {setting}: the environment variable {variable} is not set")

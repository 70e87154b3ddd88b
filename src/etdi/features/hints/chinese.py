"""The Chinese half of the search patterns, which `chinese.toml` holds.

They are no translations, and so are not in the gettext catalogue: every server's text is searched in both languages,
whichever the user reads.
"""

import tomllib
from importlib.resources import files

_PATTERNS: dict[str, list[str]] = tomllib.loads(files(__package__).joinpath("chinese.toml").read_text("utf-8"))


def pattern(name: str) -> str:
    """Return a regular expression that matches any of the alternatives under `name`."""
    return "|".join(_PATTERNS[name])

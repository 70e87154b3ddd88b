"""The console's two languages. Templates hold the English, which is the key into `zh.toml`."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Literal

Language = Literal["en", "zh"]


@cache
def chinese() -> dict[str, str]:
    return tomllib.loads(files("etdi.ui.console").joinpath("zh.toml").read_text("utf-8"))


def translate(language: Language, text: str, *values: object) -> str:
    """`text` may be `ONE|MANY`, and then the first value chooses."""
    forms = (chinese().get(text, text) if language == "zh" else text).split("|")
    return forms[0 if values[:1] == (1,) else -1].format(*values)


def preferred(chosen: str | None, accept_language: str) -> Language:
    """The user's own choice, else the first of the two that the browser names."""
    for tag in (chosen or "", *accept_language.lower().split(",")):
        if tag.strip().startswith("zh"):
            return "zh"
        if tag.strip().startswith("en"):
            break
    return "en"

"""Choosing the language of a page."""

from etdi.review.translation import Language


def preferred(chosen: str | None, accept_language: str) -> Language:
    """Pick the language that the user chose, or else the first known one in the browser's `Accept-Language`."""
    for tag in (chosen or "", *accept_language.lower().split(",")):
        if tag.strip().startswith("zh"):
            return "zh"
        if tag.strip().startswith("en"):
            break
    return "en"

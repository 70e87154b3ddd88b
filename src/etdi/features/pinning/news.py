"""Keeps what the registries last said about the accepted packages, for `status`, `doctor`, the console and reviews.

Nothing here asks a registry; `outdated.py` does. What is stored only informs people, and authorises nothing.
"""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from etdi.core.definitions.state import ServerState
from etdi.core.jsontext import Object
from etdi.core.notes import Finding
from etdi.features.pinning.launch import accepted_pins
from etdi.features.pinning.rules import CodePin
from etdi.store.database import Schema
from etdi.store.home import Home

SCHEMA = Schema(
    "release_news",
    (
        (
            "CREATE TABLE release_news (server TEXT NOT NULL, package TEXT NOT NULL, version TEXT NOT NULL,"
            " content TEXT NOT NULL, PRIMARY KEY (server, package, version))",
        ),
    ),
)
_PLAIN_VERSION = re.compile(r"\d[\w.!+-]{0,39}", re.ASCII)


class ReleaseNews(Struct, frozen=True):
    """What a registry said about one version of a server's package, at the time `checked`."""

    name: str  # the server's
    package: str
    version: str
    latest: str  # what an update would bring; `version` itself if there is nothing better
    checked: str
    published: str = ""
    deprecated: str | None = None  # the publisher's own words, which only a person may be shown
    is_withdrawn: bool = False
    too_young: str = ""  # a version that is newer still, and younger than `min_release_days`
    beyond: str = ""  # a newer version, which the command's own version or range rules out

    @property
    def is_behind(self) -> bool:
        return self.latest != self.version

    @property
    def is_outdated(self) -> bool:
        return self.is_behind or bool(self.beyond) or self.deprecated is not None

    @property
    def summary(self) -> str:
        """The news in a few words, none of which is the publisher's."""
        facts = [f"{self.version} was withdrawn"] if self.is_withdrawn else []
        facts += [f"{self.version} is deprecated"] if self.deprecated is not None else []
        facts += [f"{_plain(self.latest)} is available"] if self.is_behind else []
        facts += [f"{_plain(self.beyond)} is out, but the command asks for an older version"] if self.beyond else []
        facts = facts or [f"{self.version} is up to date"]
        facts += [f"{_plain(self.too_young)} is too young to be offered"] if self.too_young else []
        return ", and ".join(facts)

    def as_json(self, *, is_for_person: bool) -> Object:
        """Return the news as commands print it. `deprecated` is null, or a text that is never empty."""
        words = self.deprecated if is_for_person else ""
        return {
            "name": self.name,
            "version": self.version,
            "latest": _plain(self.beyond or self.latest),
            "deprecated": None if self.deprecated is None else words or "deprecated",
            "checked": self.checked,
        }


def _plain(version: str) -> str:
    """A publisher chooses the version too, so one that could carry a sentence is not repeated."""
    return version if _PLAIN_VERSION.fullmatch(version) else "another version"


def save(home: Home, news: ReleaseNews) -> None:
    home.database.run(
        SCHEMA,
        "INSERT INTO release_news VALUES (?, ?, ?, ?)"
        " ON CONFLICT (server, package, version) DO UPDATE SET content = excluded.content",
        (news.name, news.package, news.version, msgspec.json.encode(news).decode()),
    )


def about(home: Home, name: str, pin: CodePin) -> ReleaseNews | None:
    """Return what was last learned about the release that a pin holds."""
    if pin.version and home.database.has_tables(SCHEMA):
        query = "SELECT content FROM release_news WHERE server = ? AND package = ? AND version = ?"
        for (content,) in home.database.run(SCHEMA, query, (name, pin.entry, pin.version)):
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(content, type=ReleaseNews)
    return None


def held_packages(home: Home, state: ServerState) -> list[CodePin]:
    """Return the accepted pins that hold a server to one version of a package."""
    return [pin for pin in accepted_pins(state) if pin.version] if home.config().server(state.name).pin else []


def of_server(home: Home, state: ServerState) -> list[ReleaseNews]:
    """Return what was last learned about each accepted version of a server."""
    return [news for pin in held_packages(home, state) if (news := about(home, state.name, pin))]


def forget(home: Home, name: str) -> None:
    if home.database.has_tables(SCHEMA):
        home.database.run(SCHEMA, "DELETE FROM release_news WHERE server = ?", (name,))


def findings(home: Home) -> Iterator[Finding]:
    """Name the packages that are outdated, and those whose pin leaves out their dependencies."""
    for state in home.servers.all():
        update = f"etdi update {shlex.quote(state.name)}"
        for news in of_server(home, state):
            if news.is_outdated:
                fix = update if news.is_behind else "its command allows no newer release: change that, or the server"
                yield f"{state.name}: {news.summary} (as of {news.checked[:10]})", fix
        if any(not pin.lock for pin in held_packages(home, state)):
            yield f"{state.name} is pinned by its version only, so its dependencies can change without notice", update

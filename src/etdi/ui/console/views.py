"""The view models that the templates show. The costly parts are computed only if a template uses them."""

from collections.abc import Collection, Mapping
from functools import cached_property

from etdi.core import jsontext
from etdi.core.definitions import diff
from etdi.core.definitions.snapshot import Snapshot
from etdi.core.definitions.state import ServerState
from etdi.core.labels import Label, ToolLabels
from etdi.core.notes import ReviewNote
from etdi.core.visible import visible
from etdi.features.pinning import news
from etdi.features.pinning.news import ReleaseNews
from etdi.review import acceptance, labels
from etdi.review.grouping import Group, grouped, readable_changes
from etdi.review.notes import notes
from etdi.review.overview import Overview, has_unlisted_code, is_waiting
from etdi.store.home import Home
from etdi.ui.cli.common import known_targets

AUDIT_RECORDS = 100


class ServerPage:
    """One server, as the templates show it."""

    def __init__(self, overview_page: "OverviewPage", stored: ServerState, *, is_offer: bool = False) -> None:
        self._overview_page, self.is_offer = overview_page, is_offer
        self.stored, self.name = stored, stored.name
        self.removed = bool(stored.removal and not stored.present)
        self.state = "removed" if self.removed else stored.state.value
        self.waiting, self.is_unlisted = is_waiting(stored), has_unlisted_code(stored)
        self.update = None
        if stored.offered and not self.waiting:
            self.update = ServerPage(overview_page, stored.offered, is_offer=True)
        self.tools = len({tool for snapshot in stored.current for tool in snapshot.tools})
        self.blockers = overview_page.overview.blockers(stored)
        self.locked = overview_page.overview.config.server(stored.name).locked
        self.registry_only = stored.name in overview_page.registry_only
        self.excluded = stored.excluded
        self.accepted = [entry.snapshot for entry in stored.baseline.accepted] if stored.baseline else []

    @cached_property
    def mark(self) -> str:
        """A digest that changes whenever this server's review would.

        The page's script uses it to notice that it is out of date.
        """
        baseline, update = self.stored.baseline, self.update and self.update.mark
        shown = [self.name, self.state, self.stored.fingerprint, self.is_unlisted]
        return jsontext.digest([*shown, baseline and baseline.time, update])

    @cached_property
    def can_be_listed(self) -> bool:
        """Whether this is changed code that has not been listed, and etdi knows its command."""
        return self.is_unlisted and self.name in known_targets(self._overview_page.home)

    @property
    def can_skip_scripts(self) -> bool:
        return self.waiting and acceptance.can_skip_scripts(self._overview_page.home, self.stored)

    @property
    def replaces_code(self) -> bool:
        return acceptance.replaces_code(self.stored, self.stored.source)

    @cached_property
    def releases(self) -> list[ReleaseNews]:
        """What was last learned of the server's accepted packages."""
        return news.of_server(self._overview_page.home, self.stored)

    @property
    def holds_package(self) -> bool:
        return bool(news.held_packages(self._overview_page.home, self.stored))

    @cached_property
    def notes(self) -> list[ReviewNote]:
        return notes(self._overview_page.home, self.stored) if self.stored.current else []

    @cached_property
    def labels(self) -> dict[str, ToolLabels]:
        return labels.of_server(self._overview_page.home, self.stored)

    def label_switches(self, tool: str) -> list[tuple[Label, bool, list[str]]]:
        """Return each label, whether the tool has it, and the labels that the tool would have if that were switched."""
        own = self.labels[tool].labels
        return [(label, label in own, sorted(each.value for each in own ^ {label})) for label in Label]

    def has_own_labels(self, tool: str) -> bool:
        return self._overview_page.overview.config.tool(self.name, tool).labels is not None

    @cached_property
    def flags(self) -> dict[str, str]:
        """For each tool that a note warns of, the most serious level."""
        levels = "warning", "strong", "refusal"
        return {tool: level for level in levels for note in self.notes if note.level == level for tool in note.tools}

    @cached_property
    def changes(self) -> list[Group]:
        return grouped(readable_changes(self.stored))

    @property
    def choices(self) -> list[tuple[str, str, bool]]:
        """For each tool that can be excluded: its `SERVER/TOOL`, that name as shown, and whether it is excluded now."""
        tools = () if self.locked else sorted({tool for snapshot in self.stored.current for tool in snapshot.tools})
        return [(f"{self.name}/{tool}", visible(f"{self.name}/{tool}"), tool in self.excluded) for tool in tools]

    def between(self, first: Snapshot, other: Snapshot) -> list[Group]:
        """Return the grouped differences between two of the server's snapshots."""
        return grouped(list(diff.between(self.name, first, other)))

    def public_name(self, tool: str) -> str | None:
        """Return the name under which the host shows a tool to the model, if it is known."""
        return self._overview_page.public_names.get((self.name, tool))


class OverviewPage:
    """All servers, read at one moment, so that a page's fingerprints are those of what it shows."""

    def __init__(
        self,
        home: Home,
        host: str | None = None,
        public_names: Mapping[tuple[str, str], str] = {},
        registry_only: Collection[str] = (),
    ) -> None:
        self.home, self.public_names, self.registry_only = home, public_names, registry_only
        self.overview = Overview.read(home, host)
        self.fingerprint = self.overview.fingerprint()
        self.server_pages = [ServerPage(self, stored) for stored in self.overview.states.values()]
        self.servers = [server_page for server_page in self.server_pages if self.overview.is_server(server_page.stored)]
        self.waiting = [server_page for server_page in self.server_pages if server_page.waiting]
        self.updates = [server_page.update for server_page in self.server_pages if server_page.update]
        self.tools = sum(server_page.tools for server_page in self.server_pages)
        self.acceptable = any(server_page.stored.current or server_page.removed for server_page in self.waiting)

    @property
    def state(self) -> str:
        """The most serious state among the servers."""
        states = {"drifted" if server_page.removed else server_page.state for server_page in self.server_pages}
        return next((state for state in ("invalid", "drifted", "unreviewed", "accepted") if state in states), "empty")

    @property
    def mark(self) -> str:
        """A digest that changes whenever any server's `mark` does."""
        return jsontext.digest([server_page.mark for server_page in self.server_pages])

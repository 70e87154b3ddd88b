"""Checks the arguments of each call for paths to etdi's own files."""

from pathlib import Path

from etdi.core.verdict import Denied
from etdi.features.self_protection import places, rules
from etdi.features.self_protection.places import GuardedPath
from etdi.gate.context import CallContext
from etdi.gate.feature import Feature, Needs, ServerContext
from etdi.store.home import Home

_RULE_FILES = ("etdi.toml", "etdi.db", "chains.json", "policies")  # any of them may be a link that leaves the home


class SelfProtection(Feature):
    """Denies a call that names a path in the home, and asks about one that names a protected host's file."""

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._rule_files = [home.path / name for name in _RULE_FILES]
        self._guarded_home, self._has_protected_files = GuardedPath.at(home.path), False
        self._hosts_files: tuple[int, list[Path]] = 0, []  # with the time at which their list last changed

    def prepare(self, server: ServerContext) -> Needs:
        self._guarded_home = GuardedPath.at(self.home.path)
        self._has_protected_files = server.generation.has_protected_files
        return Needs(may_ask=self._has_protected_files)

    def check(self, call: CallContext) -> None:
        candidates = rules.candidates(call.operation.family, call.operation.arguments)
        if not candidates:
            return
        home = self._guarded_home
        own = [home, *map(GuardedPath.at, filter(places.has_other_names, self._rule_files))]
        hosts = list(map(GuardedPath.at, self._protected_files())) if self._has_protected_files else []
        folders = call.comparison.running.folders or (str(Path.cwd()),)
        for candidate in candidates:
            try:
                targets = places.targets(candidate, folders)
            except ValueError:
                raise Denied(rules.UNCLEAR) from None
            if home.ends_as(candidate) or any(path.is_reached(candidate, targets) for path in own):
                raise Denied(rules.IN_HOME)
            if any(path.is_reached(candidate, targets) or path.ends_as(candidate) for path in hosts):
                if call.caller.user:  # a signed-in user would approve an edit to someone else's file
                    raise Denied(rules.IN_HOME)
                call.needs_approval(rules.HOSTS_FILE)

    def _protected_files(self) -> list[Path]:
        try:
            changed = (self.home.path / "protected").stat().st_mtime_ns
        except FileNotFoundError:
            return []
        if changed != self._hosts_files[0]:
            from etdi.features.hosts import protected_files  # it brings the parsers of hosts' files with it

            self._hosts_files = changed, [Path(entry.path) for entry in protected_files.everything(self.home)]
        return self._hosts_files[1]


FEATURE = SelfProtection

"""Checks the arguments of each call for paths to etdi's own files."""

from pathlib import Path

from etdi.core.verdict import Denied
from etdi.features.self_protection import places, rules
from etdi.features.self_protection.places import GuardedPath
from etdi.gate.context import CallContext
from etdi.gate.feature import Feature, Needs, ServerContext
from etdi.store.home import Home

_RULE_FILES = ("etdi.toml", "etdi.db", "chains.json", "policies")  # each may have another name outside the home


class SelfProtection(Feature):
    """Denies a call that names a path in the home, and asks about one that names a protected host's file."""

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._own: list[GuardedPath] = []  # the home first
        self._hosts_files: list[Path] | None = []  # None until they are needed

    def prepare(self, server: ServerContext) -> Needs:
        self._own = [GuardedPath.at(self.home.path / name) for name in ("", *_RULE_FILES)]
        self._hosts_files = None if server.generation.protected_files else []
        return Needs(may_ask=server.generation.protected_files is not None)

    def check(self, call: CallContext) -> None:
        candidates = rules.candidates(call.operation.family, call.operation.arguments)
        if not candidates:
            return
        own, home = self._own, self._own[0]
        hosts = [GuardedPath.at(path) for path in self._protected_files()]  # hosts replace their files at any time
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
        if (files := self._hosts_files) is None:
            from etdi.features.hosts import protected_files  # it brings the parsers of hosts' files with it

            files = self._hosts_files = [Path(entry.path) for entry in protected_files.everything(self.home)]
        return files


FEATURE = SelfProtection

"""Which engine decides now. An edit applies to the next call, and a broken one denies until it is mended."""

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from etdi.core import jsontext
from etdi.core.config.policy import Policy
from etdi.core.errors import ConfigError
from etdi.features.policy import folder
from etdi.features.policy.request import Engine

if TYPE_CHECKING:
    from etdi.features.policy.rules import BadRule, Rule

NEEDS_POLICY = "the strict profile needs a policy, and there is no .cedar file in policies/"
_SAME_CALL_SECONDS = 0.001  # the gate asks `reads_session` just before `current`, and one look at the files serves both


class Engines:
    """Under one configuration."""

    def __init__(self, home: Path, policy: Policy) -> None:
        self._home, self._policy = home, policy
        self._listing = folder.PolicyFiles(home / folder.FOLDER)
        self._signing = [str(home / folder.FOLDER / folder.SIGNATURE), *map(str, key_files(home, policy))]
        self._loaded: tuple[object, float, tuple[Engine, str] | ConfigError] | None = None
        self._reads_session = False
        self._recent: tuple[float, tuple[Engine, str] | None] | None = None

    def reads_session(self) -> bool:
        """Whether any tool's rule does. To track one call too many does no harm, so only a no is checked afresh."""
        self._recent = None
        if not self._reads_session:
            with suppress(ConfigError):
                self._recent = time.monotonic(), self.current()
        return self._reads_session

    def current(self) -> tuple[Engine, str] | None:
        """The engine and what to call its policies in the audit log, or None where there is no policy."""
        recent, self._recent = self._recent, None
        if recent and time.monotonic() - recent[0] < _SAME_CALL_SECONDS:
            return recent[1]
        marks: object = None
        if self._policy.engine == "cedar":
            marks = self._listing.marks()
            if self._policy.signed_by:
                marks = marks, self._signing_marks()
            elif not marks:
                return None
        loaded = self._loaded
        if loaded is None or loaded[0] != marks or time.time() >= loaded[1]:
            try:
                loaded = self._loaded = marks, *self._load()
            except ConfigError as error:
                loaded = self._loaded = marks, time.time() + 10, error  # its cause may pass with no edit
        if isinstance(loaded[2], ConfigError):
            raise loaded[2].with_traceback(None)
        return loaded[2]

    def _signing_marks(self) -> folder.Marks:
        marks = {}
        for path in self._signing:
            with suppress(OSError):  # loading says what is missing
                marks[path] = folder.mark(path)
        return marks

    def _load(self) -> tuple[float, tuple[Engine, str]]:
        """With the time until which it holds."""
        self._reads_session = True  # a service may, and so may files that are broken for a moment
        if self._policy.engine != "cedar":
            from etdi.features.policy.services import Service

            return float("inf"), (Service(self._policy), self._policy.engine)
        from etdi.features.policy.cedar import Cedar

        files = folder.read(self._home / folder.FOLDER)
        expiry = verify(self._home, self._policy, files)
        rules, errors = parse(files)
        if errors:
            raise errors[0]
        paths = (steps for rule in rules for steps in (*rule.whole, *rule.present))
        self._reads_session = any(steps[:2] in (("context",), ("context", "session")) for steps in paths)
        return expiry, (Cedar(rules), f"cedar:{jsontext.digest(files)[:12]}")


def parse(files: dict[str, str]) -> tuple[list["Rule"], list["BadRule"]]:
    from etdi.features.policy import resources, rules

    return rules.parse(files, resources.normal)


def verify(home: Path, policy: Policy, files: dict[str, str]) -> float:
    """Raises unless the files carry the signature that the configuration requires. Returns its expiry."""
    if not policy.signed_by:
        return float("inf")
    from etdi.features.policy import signature

    if not (token := home / folder.FOLDER / folder.SIGNATURE).exists():
        raise ConfigError(f"`signed_by` requires signed policies, and there is no {folder.FOLDER}/{folder.SIGNATURE}")
    keys = {str(path): folder.text(path) for path in key_files(home, policy)}
    return signature.verify(folder.text(token), keys, files, time.time())


def key_files(home: Path, policy: Policy) -> list[Path]:
    return [home / Path(name).expanduser() for name in policy.signed_by]

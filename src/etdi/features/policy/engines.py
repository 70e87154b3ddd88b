"""Loads the configured engine. An edit applies to the next call, and a broken one denies until it is mended."""

import math
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from etdi.core import jsontext
from etdi.core.config.policy import Policy
from etdi.core.errors import ConfigError
from etdi.features.policy.request import Engine
from etdi.store import policy_files
from etdi.store.home import Generation

if TYPE_CHECKING:
    from etdi.features.policy.rules import BadRule, Rule

NEEDS_POLICY = "the strict profile needs a policy, and there is no .cedar file in policies/"
_RETRY_SECONDS = 10  # after a failure to load, whose cause may pass with no edit


class _LoadedEngine(Struct, frozen=True):
    """The result of loading, which holds while the files' marks are the same and its time has not run out."""

    marks: object
    until: float
    result: tuple[Engine, str] | ConfigError


class EngineLoader:
    """Keeps the engine of one configuration, and loads it again when the policy files change."""

    def __init__(self, home: Path, policy: Policy) -> None:
        self._home, self._policy = home, policy
        self._listing = policy_files.PolicyFiles(home / policy_files.FOLDER)
        self._signing = [str(home / policy_files.FOLDER / policy_files.SIGNATURE), *map(str, key_files(home, policy))]
        self._loaded: _LoadedEngine | None = None
        self._reads_session = False

    def reads_session(self, generation: Generation | None) -> bool:
        """Say whether any rule reads `context.session`, or may."""
        try:
            return self.current(generation) is not None and self._reads_session
        except ConfigError:
            return True

    def current(self, generation: Generation | None = None) -> tuple[Engine, str] | None:
        """Return the engine and its name in the audit log, or None where there is no policy. Raises `ConfigError`.

        It goes by the files as `generation` saw them, or else looks at them now.
        """
        marks: object = None
        if self._policy.engine == "cedar":
            marks = generation.policies if generation else self._listing.marks()
            if isinstance(marks, str):
                raise ConfigError(marks)
            if self._policy.signed_by:
                marks = marks, self._signing_marks()
            elif not marks:
                return None
        loaded = self._loaded
        if loaded is None or loaded.marks != marks or time.time() >= loaded.until:
            try:
                loaded = self._loaded = _LoadedEngine(marks, *self._load())
            except ConfigError as error:
                loaded = self._loaded = _LoadedEngine(marks, time.time() + _RETRY_SECONDS, error)
        if isinstance(loaded.result, ConfigError):
            raise loaded.result.with_traceback(None)
        return loaded.result

    def _signing_marks(self) -> policy_files.Marks:
        """Look at the signature and the keys, which a generation does not cover."""
        marks = {}
        for path in self._signing:
            with suppress(OSError):  # loading says what is missing
                marks[path] = policy_files.mark(path)
        return marks

    def _load(self) -> tuple[float, tuple[Engine, str]]:
        """Return the time at which the policies expire, and the engine with its name."""
        self._reads_session = True  # a service may, and so may files that are broken for a moment
        if self._policy.engine != "cedar":
            from etdi.features.policy.services import PolicyService

            return math.inf, (PolicyService(self._policy), self._policy.engine)
        from etdi.features.policy.cedar import Cedar

        files = policy_files.read(self._home / policy_files.FOLDER)
        expiry = verify(self._home, self._policy, files)
        rules, errors = parse(files)
        if errors:
            raise errors[0]
        paths = (steps for rule in rules for steps in rule.attributes)
        self._reads_session = any(steps[:2] in (("context",), ("context", "session")) for steps in paths)
        return expiry, (Cedar(rules), f"cedar:{jsontext.digest(files)[:12]}")


def parse(files: dict[str, str]) -> tuple[list["Rule"], list["BadRule"]]:
    """Parse policy files, with each path and address normalised as a call's would be."""
    from etdi.features.policy import resources, rules

    return rules.parse(files, resources.normal)


def verify(home: Path, policy: Policy, files: dict[str, str]) -> float:
    """Check the signature that the configuration requires, and return its expiry. Raises `ConfigError`."""
    if not policy.signed_by:
        return math.inf
    from etdi.features.policy import signature

    if not (token := home / policy_files.FOLDER / policy_files.SIGNATURE).exists():
        raise ConfigError(
            f"`signed_by` requires signed policies, and there is no {policy_files.FOLDER}/{policy_files.SIGNATURE}"
        )
    keys = {str(path): policy_files.text(path) for path in key_files(home, policy)}
    return signature.verify(policy_files.text(token), keys, files, time.time())


def key_files(home: Path, policy: Policy) -> list[Path]:
    return [home / Path(name).expanduser() for name in policy.signed_by]

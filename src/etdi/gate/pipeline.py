"""Loading features, and choosing those that one server needs."""

from collections.abc import Iterator
from importlib import import_module

from msgspec import Struct

from etdi.gate.feature import Feature, ServerContext
from etdi.gate.order import FEATURES
from etdi.store.home import Home


class Pipeline(Struct, frozen=True):
    """The features that one server needs, for as long as `server.generation` is the current one."""

    server: ServerContext
    features: tuple[Feature, ...]
    may_wait: bool
    may_ask: bool


class Features:
    """The features of one home. All gates of a process share them, so that a policy is compiled only once."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self._loaded: dict[str, Feature] = {}

    def __getitem__(self, name: str) -> Feature:
        if name not in self._loaded:
            self._loaded[name] = import_module(f"etdi.features.{name}.feature").FEATURE(self.home)
        return self._loaded[name]

    def __iter__(self) -> Iterator[Feature]:
        """Every feature, in order."""
        return map(self.__getitem__, FEATURES)

    def in_use(self, server: ServerContext) -> list[Feature]:
        return [self[name] for name, is_in_use in FEATURES.items() if is_in_use(server)]

    def pipeline(self, server: ServerContext) -> Pipeline:
        chosen: list[Feature] = []
        wanted: set[str] = set()
        may_wait, may_ask = server.config.store is not None, False  # PostgreSQL is on the network too
        for name, is_in_use in reversed(FEATURES.items()):  # backwards, as a feature can need an earlier one
            if name in wanted or is_in_use(server):
                needs = self[name].prepare(server)
                chosen.insert(0, self[name])
                wanted.update(needs.features)
                may_wait, may_ask = may_wait or needs.may_wait, may_ask or needs.may_ask
        return Pipeline(server, tuple(chosen), may_wait, may_ask)

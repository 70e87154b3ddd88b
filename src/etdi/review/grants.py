"""Lists the grants that still hold."""

from contextlib import suppress
from functools import cache

from etdi.features.sessions.storage import DamagedSession, SessionStore
from etdi.store.grants import Grant, Grants
from etdi.store.home import Home


def in_force(home: Home) -> list[Grant]:
    """Return the grants for always, and those of sessions that have not ended."""

    @cache
    def session_of(user: str) -> str:
        with suppress(DamagedSession):
            if stored := SessionStore(home.database).find(user, home.config().session.idle_seconds):
                return stored.session.id
        return ""

    return [grant for grant in Grants(home).listed() if grant.session in ("", session_of(grant.user))]

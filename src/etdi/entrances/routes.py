"""From what the user named as a server to a way of reaching it."""

from etdi.features.pinning.local import plan_local
from etdi.store.home import Home
from etdi.transports.target import Route, Stderr, Target


def plan(home: Home, name: str, target: Target, stderr: Stderr, *, review: bool = False) -> Route:
    """A gateway keeps to the accepted version of a package. A `review` looks at the newest."""
    if target.url:
        from etdi.transports.remote.plan import plan_remote

        return plan_remote(home, name, target)
    return plan_local(home, name, target, stderr, review=review)

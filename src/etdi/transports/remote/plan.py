"""From a URL to a way of reaching it."""

from etdi.store.home import Home
from etdi.transports.remote.endpoint import RemoteServer
from etdi.transports.remote.link import RemoteLink
from etdi.transports.target import Route, Target


def plan_remote(home: Home, name: str, target: Target) -> Route:
    endpoint = RemoteServer.of(home, name, target)
    return Route({"url": endpoint.address.shown}, RemoteLink(endpoint), (endpoint.address.shown,))

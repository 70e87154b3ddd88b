"""From what the user named as a server to a way of reaching it."""

import os

from etdi.core import variables
from etdi.core.definitions.comparison import RunningServer
from etdi.core.errors import UsageError
from etdi.core.operations import PARENT_VARIABLE, SERVED_VARIABLE
from etdi.entrances.channel import SandboxChannel
from etdi.gate.feature import ServerContext
from etdi.gate.launch import LaunchPlan, Route
from etdi.gate.pipeline import Features
from etdi.transports.process import Process
from etdi.transports.target import Stderr, Target

_HARMLESS_VARIABLES = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
    # Windows starts few programs without these.
    *("APPDATA", "LOCALAPPDATA", "USERPROFILE", "USERNAME", "HOMEDRIVE", "HOMEPATH", "TEMP", "TMP"),
    *("SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT", "PROGRAMFILES", "PROCESSOR_ARCHITECTURE"),
)


def find_route(features: Features, name: str, target: Target, stderr: Stderr, *, review: bool = False) -> Route:
    """Work out how to reach a server, without starting it. A `review` looks at a package's newest version."""
    home = features.home
    if target.url:
        from etdi.transports.remote.endpoint import RemoteServer  # the HTTP client is slow to import
        from etdi.transports.remote.link import RemoteLink

        remote = RemoteServer.of(home, name, target)
        return Route(RunningServer({"url": remote.address.shown}, (remote.address.shown,)), RemoteLink(remote))

    server = ServerContext(name, home.generation(), home.servers.get(name))
    env, cwd = _environment(server, str(home.path), target), target.cwd or server.settings.cwd
    if "\0" in "".join([*target.command, cwd or "", *env, *env.values()]) or any("=" in key[1:] for key in env):
        raise UsageError("the server's command, folder or environment holds a NUL character, or a name with `=`")
    channel = SandboxChannel(features, name, for_others=target.for_others)
    plan = LaunchPlan(name, target, target.command, env, cwd, stderr, channel.serve, review)
    for feature in features.in_use(server):
        plan = feature.launch(plan)
    return Route(plan.running, plan.link or Process(plan.command, plan.env, plan.cwd, stderr))


def _environment(server: ServerContext, home: str, target: Target) -> dict[str, str]:
    """Under `serve`, etdi's own variables hold the operator's secrets, which a tool could show to any user."""
    own = variables.without_prefix(os.environ)
    inherited = {name: value for name, value in own.items() if not target.served or name in _HARMLESS_VARIABLES}
    marks = {PARENT_VARIABLE: server.name} | ({SERVED_VARIABLE: "1"} if target.for_others else {})
    return {**inherited, "ETDI_HOME": home, **server.settings.environment(own), **target.env, **marks}

"""The relay between a host and a server that are only values, with the baseline's real rules and a clock of its own."""

import itertools
import json

from etdi.core.definitions.comparison import RunningServer, compare
from etdi.core.definitions.snapshot import PLAIN_VIEW, Kind, Snapshot, index
from etdi.core.definitions.state import ServerState
from etdi.core.operations import Sender
from etdi.core.verdict import Denial
from etdi.features.baseline.rules import denial_of
from etdi.wire import effects, messages
from etdi.wire.options import RelayOptions
from etdi.wire.relay import Relay
from etdi.wire.states import RequestState
from support.host import LEGACY, MODERN
from support.world import tool

LISTS = {"tools/list": "tools", "prompts/list": "prompts", "resources/templates/list": "resourceTemplates"}
CLIENT = {"name": "test", "version": "1"}


class Rig:
    """`offers` has the server's lists and instructions. It answers at once, except the methods in `silent`.

    `results` and `errors` replace its answers, by method. With `asks`, the gate holds each operation for approval.
    """

    def __init__(self, era=LEGACY, *, scope="tool", user="", options=None, lists_at_handshake=True, **offers):
        self.era, self.scope, self.now = era, scope, 100.0
        self.offers = {"tools": [tool()], "capabilities": {"tools": {}, "prompts": {}, "resources": {}}, **offers}
        self.results, self.errors, self.silent, self.asks, self.withholds = {}, {}, set(), False, None
        self.to_host, self.to_server, self.unanswered, self.others = [], [], [], []
        self.relay = Relay("demo", user, lists_at_handshake=lists_at_handshake)
        self.relay.options = options or RelayOptions(scope_is_wide=scope != "tool")
        self._ids = itertools.count(1)
        self.accept()

    def accept(self, pages=None, info=None, excluded=()):
        lists = (index(kind, self.offers.get(kind.plural, [])) for kind in Kind)
        snapshot = Snapshot(*lists, self.offers.get("instructions"), pages or {}, info or {})
        self.state = ServerState("demo").seeing(PLAIN_VIEW, snapshot).accepting(frozenset(excluded), "noon")

    def forget(self):
        self.state = ServerState("demo")

    def start(self, *, is_remote=False):
        self.relay.started(self.now, is_remote=is_remote)
        return self.run()

    def greet(self, **more):
        self.start(**more)
        self.hello = self.handshake()
        return self

    def handshake(self):
        if self.era == MODERN:
            return self.request("server/discover")
        return self.request("initialize", {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": CLIENT})

    # The host

    def write(self, message):
        line = message if isinstance(message, bytes) else json.dumps({"jsonrpc": "2.0", **message}).encode()
        try:
            self.relay.from_host(messages.parse(line), Sender(), self.now)
        except messages.BadMessage as refusal:
            self.relay.host.refuse(refusal, line)
        self.run()

    def send(self, method, params=None):
        params, identity = dict(params or {}), next(self._ids)
        if self.era == MODERN:
            params["_meta"] = {messages.VERSION: MODERN, messages.CAPABILITIES: {}, messages.CLIENT_INFO: CLIENT}
        self.write({"id": identity, "method": method, "params": params})
        return identity

    def response(self, identity):
        """The one response to a request, without its envelope, or None if there is none yet."""
        found = [each for each in self.to_host if each.get("id", ...) == identity and "method" not in each]
        assert len(found) <= 1
        return {key: found[0][key] for key in ("result", "error") if key in found[0]} if found else None

    def request(self, method, params=None):
        return self.response(self.send(method, params))

    def start_call(self, name="echo", **params):
        return self.send("tools/call", {"name": name, **params})

    def call(self, name="echo", **params):
        return self.response(self.start_call(name, **params))

    def cancel(self, identity):
        self.write({"method": messages.CANCELLED, "params": {"requestId": identity}})

    def told(self):
        """The methods of the requests and notifications that the host got."""
        return [each["method"] for each in self.to_host if "method" in each]

    # The server

    def says(self, message):
        line = message if isinstance(message, bytes) else json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.relay.from_server(line, self.now)
        self.run()

    def received(self, method):
        return [each for each in self.to_server if each.get("method") == method]

    def methods(self):
        """The methods that the server got since the last look."""
        got, self.to_server = [each.get("method") for each in self.to_server], []
        return got

    def answer_one(self):
        self.says(self._answer(self.unanswered.pop(0)))

    def speak_again(self):
        self.silent = set()
        while self.unanswered:
            self.answer_one()

    def _answer(self, request):
        method, params = request["method"], request.get("params", {})
        if method in self.errors:
            return {"id": request["id"], "error": self.errors[method]}
        if method in self.results:
            result = self.results[method]
            result = result(params) if callable(result) else result
        elif method in LISTS:
            result = {LISTS[method]: self.offers.get(LISTS[method], [])}
        elif method in ("initialize", "server/discover"):
            versions = {"protocolVersion": LEGACY} if method == "initialize" else {"supportedVersions": [MODERN]}
            shown = ("capabilities", "instructions", "serverInfo")
            result = versions | {key: self.offers[key] for key in shown if key in self.offers}
        else:
            result = {"from": "server"}
        return {"id": request["id"], "result": result}

    # The driver

    def wait(self, seconds):
        self.now += seconds
        self.relay.tick(self.now)
        self.run()

    def outcomes(self):
        finished = (each for each in self.others if isinstance(each, effects.Finished))
        return [(each.outcome.how, each.outcome.failed) for each in finished]

    def warnings(self):
        return [each.text for each in self.others if isinstance(each, effects.Warn)]

    def run(self):
        while self.relay.effects:
            effect = self.relay.effects.popleft()
            if isinstance(effect, effects.ToHost):
                self.line = effect.line
                self.to_host.append(json.loads(effect.line))
            elif isinstance(effect, effects.ToServer):
                self._serve(json.loads(effect.line))
            elif isinstance(effect, effects.Decide):
                self._decide(effect.exchange)
            elif isinstance(effect, effects.Inspect):
                self.others.append(effect)
                self.relay.inspected(effect.exchange, effect.reply, self.withholds)
            elif isinstance(effect, effects.InspectNotice):
                self.relay.pass_to_host(effect.notice)
            else:
                self.others.append(effect)
                if isinstance(effect, effects.Compare):
                    self._compare(effect.lists)
        return self

    def _serve(self, message):
        self.to_server.append(message)
        if "id" in message and message.get("method") in self.silent:
            self.unanswered.append(message)
        elif "id" in message and "method" in message:
            self.relay.from_server(json.dumps({"jsonrpc": "2.0", **self._answer(message)}).encode(), self.now)

    def _compare(self, lists):
        comparison = compare(self.state, RunningServer(), lists.live, self.scope)
        self.relay.compared(lists, lists.comparison if comparison == lists.comparison else comparison)
        return comparison

    def _decide(self, exchange):
        if exchange.state is not RequestState.DECIDING:
            return
        comparison = self._compare(exchange.lists)
        denials = [found for each in exchange.operations if (found := denial_of(each, comparison, vouched=False))]
        if exchange.operations and exchange.failure:
            self.relay.deny(exchange, Denial.failure(str(exchange.failure)))
        elif denials:
            self.relay.deny(exchange, denials[0])
        elif exchange.operations and self.asks:
            self.relay.await_approval(exchange)
        else:
            self.relay.allow(exchange, exchange.request.line)


def denied(response):
    """The code that a request was denied with, or None."""
    holder = response["error"].get("data", {}) if "error" in response else response["result"].get("_meta", {})
    return holder.get("etdi/decision", {}).get("code")

"""What must hold for any input to the parsers that etdi has of its own, with seeds and with inputs that once failed."""

import base64
import json
from contextlib import suppress

from etdi.core import jsontext
from etdi.core.definitions import permissions
from etdi.core.definitions.normalise import normalise
from etdi.core.errors import ConfigError
from etdi.features.chains import settings
from etdi.features.hosts import editing
from etdi.features.hosts.syntax import Unreadable
from etdi.features.signing.signature import Signature
from etdi.wire import envelopes, messages


def _read(data):
    """Another parser's reading, in a form that compares NaN with itself."""
    return json.dumps(json.loads(data.decode(errors="replace"), parse_int=str), sort_keys=True)


def framing(data):
    with suppress(messages.BadMessage):
        message = messages.parse(data)
        assert (len(message.line.splitlines()), _read(message.line)) == (1, _read(data))
    envelopes.guess_id(data)
    if (parts := envelopes.members(data)) is not None:
        with suppress(RecursionError):
            assert _read(envelopes.one_line(envelopes.join(parts))) == _read(data)


def claims(data):
    header, _, payload = data.partition(b"\n")
    token = ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in (header, payload, b"proof"))
    for candidate in (token, data.decode("latin-1")):
        jsontext.digest(normalise({"_meta": {"etdi/signature": candidate}}))
        for part in ("kid", "certificates", "claims"):
            with suppress(ValueError):
                getattr(Signature.read(candidate), part)


def chains(data):
    with suppress(ConfigError):
        parsed = settings.parse(data, "chains.json")
        assert min(parsed.limits("s/a", "s/b")) >= 0
        if parsed.permits("s/a", "s/b", frozenset()):
            assert parsed.allowed_chains or parsed.default_chain_policy == "allow"
            assert "*->*" not in parsed.denied_chains


def permission(data):
    text = data.decode(errors="replace")
    with suppress(ValueError):
        parsed = permissions.parse(text)
        assert isinstance(parsed, permissions.Scope) != text.startswith(("fs:", "net:", "env:"))
        assert "/../" not in getattr(parsed, "path", "") + "/"


def _wrapped(value):
    if isinstance(value, dict):
        return {**{key: _wrapped(inner) for key, inner in list(value.items())[1:]}, "added": ["x"]}
    return ["etdi", *value] if isinstance(value, list) and all(isinstance(v, str) for v in value) else value


def host_files(data):
    for suffix in (".json", ".toml", ".yml"):
        with suppress(Unreadable):
            if isinstance(old := editing.load(data, suffix), dict | list):
                new = _wrapped(old)
                assert editing.load(editing.rewrite(data, suffix, new), suffix) == new


HASH = b"sha256-" + b"A" * 43
SEEDS = {
    framing: [
        b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"b":[1.5,null]}}}\r',
        b'{ "result" : {"a":NaN,"b":"\\ud800"}, "jsonrpc":"2.0", "id":"x" }',
        b'{"id":"x"\x0c}',
        b'{"\x97d":1}',
    ],
    claims: [
        b'{"typ":"etdi-tool+jwt","alg":"ES256","kid":"k","x5c":["AA=="]}\n{"iss":"a","sub":"b","version":"1.0.0-a+b",'
        b'"content_hash":"%b","permissions":["net:a:1"],"origins":["pkg:npm/a"],"iat":1,"exp":2.5}' % HASH
    ],
    chains: [b'{"allowedChains":["a->s/[ab]*"],"deniedChains":["*->c"],"rateLimits":{"a":{"callsPerHour":1}}}'],
    permission: [b"fs:write:/a/b", b"net:*.example.com:443", b"net:[::1]:80", b"env:HOME", b"files:read"],
    host_files: [
        b'\xef\xbb\xbf{ // a\r\n "k": 1, "s": {"a": 1, "args": ["x", /* b */ "y",],},}',
        b'k = 1\n[s.a] # a\nk = 1\nargs = ["x"]\nenv = { A = "b" }\n[[t]]\nu.v = 1\n',
        b"k: 1\ns:\n  a: !!js x\n  args:\n    - x # a\n    - [y]\n",
        b"k: 1\ns:\n  1\ns:\n  aa: !!js x\n  args:\n\n  args:\n    - x # a\n    - [y]\n",
        b"&a [{k: 1, insert: *a}, !!timestamp x]",
    ],
}

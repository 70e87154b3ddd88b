import base64
import json
import time
from contextlib import nullcontext

import pytest
from joserfc import jws, jwt
from joserfc.jwk import ECKey, OctKey, RSAKey

from etdi.net.oauth import claims, client_credentials, endpoints, issuer
from etdi.net.oauth.client_credentials import TokenSource
from etdi.net.oauth.issuer import BadToken, Issuer, ProviderError

API = "https://api.example"
GOOD = {"iss": "i", "aud": ["other", "a"], "iat": 1000, "exp": 4600}


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"iss": "i/"}, "another issuer"),
        ({"aud": "an a"}, "another audience"),
        ({"aud": None}, "another audience"),
        ({"exp": None}, "no expiry"),
        ({"exp": 2000}, "expired"),
        ({"exp": "4600"}, "not a number"),
        ({"exp": float("inf")}, "not a number"),
        ({"nbf": 2100}, "not valid yet"),
        ({"iat": 9000, "exp": 9100}, "not valid yet"),
        ({"exp": 4700}, "max_token_seconds raises the limit"),
        ({"cnf": {"jkt": "k"}}, "bound to a key"),
    ],
)
def test_claims_that_are_refused(change, why):
    claims.check(GOOD, claims.Expected("i", "a"), now=2000)
    with pytest.raises(BadToken, match=why):
        claims.check(GOOD | change, claims.Expected("i", "a"), now=2000)


@pytest.mark.parametrize("granted", [{"scope": "a b"}, {"scp": "a b"}, {"scp": ["a", "b"]}])
def test_scopes_as_providers_write_them(granted):
    assert claims.scopes(granted) == {"a", "b"}


def test_keys_are_fetched_once_for_many_tokens_and_the_cache_is_bounded(idp, monkeypatch):
    monkeypatch.setattr(issuer, "CACHED_TOKENS", 2)
    verifier, before = Issuer(idp.issuer, API), len(idp.requests("/jwks"))
    tokens = [idp.token(API, scope="read") for _ in range(3)]
    assert [verifier.verify(token)["scope"] for token in tokens] == ["read"] * 3
    assert len(idp.requests("/jwks")) == before + 1
    assert [verifier.cached(token) is not None for token in tokens] == [False, True, True]


def test_a_cached_token_still_expires(idp, monkeypatch):
    verifier, token = Issuer(idp.issuer, API), idp.token(API)
    expires = verifier.verify(token)["exp"]
    monkeypatch.setattr(time, "time", lambda: expires)
    with pytest.raises(BadToken, match="expired"):
        verifier.verify(token)


def test_tokens_that_the_provider_did_not_sign_are_refused_without_a_fetch_for_each(idp, monkeypatch):
    monkeypatch.setattr(issuer, "RETRY_SECONDS", 1000)
    verifier, real = Issuer(idp.issuer, API), idp.token(API)
    said, before = verifier.verify(real), len(idp.requests("/jwks"))
    header, payload, signature = real.split(".")
    stranger = RSAKey.generate_key(2048)
    for token in (
        jwt.encode({"alg": "RS256", "kid": "unknown"}, said, stranger),
        jwt.encode({"alg": "RS256", "jwk": stranger.as_dict(private=False)}, said, stranger),
        jwt.encode({"alg": "HS256"}, said, OctKey.generate_key()),
        base64.urlsafe_b64encode(b'{"alg":"none" }').decode() + f".{payload}.",
        f"{header}.{idp.token(API, scope='admin').split('.')[1]}.{signature}",
        *("", "opaque", "a.b.c", "W10.W10.", "é", "x" * 40_000),
    ):
        with pytest.raises(BadToken):
            verifier.verify(token)
    assert len(idp.requests("/jwks")) == before


def test_an_outage_refuses_and_a_new_key_is_picked_up(idp, monkeypatch):
    monkeypatch.setattr(issuer, "RETRY_SECONDS", 0)
    verifier, old = Issuer(idp.issuer, API), [idp.token(API), idp.token(API)]
    verifier.verify(old[0])
    idp.stop()
    try:
        with pytest.raises(ProviderError, match="cannot be reached"):
            Issuer(idp.issuer, API).verify(old[1])
    finally:
        idp.start()
    assert verifier.verify(idp.token(API))["aud"] == API
    with pytest.raises(BadToken, match="not signed by"):
        verifier.verify(old[1])


def test_introspection_is_cached_and_sees_a_revocation(idp, monkeypatch):
    client, token = ("client", idp.client()), idp.token(API, opaque=True)
    verifier, before = Issuer(idp.issuer, API, introspection=client), len(idp.requests("/token/introspection"))
    assert verifier.verify(token) == verifier.verify(token)
    assert len(idp.requests("/token/introspection")) == before + 1
    monkeypatch.setattr(issuer, "VERDICT_SECONDS", 0)
    verifier = Issuer(idp.issuer, API, introspection=client)
    verifier.verify(token)
    idp.revoke(token)
    for refused in (
        token,
        idp.user_tokens("alice", API)["refresh_token"],
        idp.token("https://other.example", opaque=True),
    ):
        with pytest.raises(BadToken):
            verifier.verify(refused)


@pytest.mark.parametrize(
    ("typ", "plain", "strict"),
    [("application/AT+JWT", True, True), ("JWT", True, False), (None, True, False), ("logout+jwt", False, False)],
)
def test_a_jwt_of_another_type_is_no_access_token(monkeypatch, typ, plain, strict):
    key = ECKey.generate_key()
    monkeypatch.setattr(endpoints, "request", lambda *_, **__: {"keys": [key.as_dict(private=False)]})
    said = json.dumps({"iss": "i", "aud": API, "exp": time.time() + 600})
    token = jws.serialize_compact({"alg": "ES256", **({"typ": typ} if typ else {})}, said, key)
    for required, passes in ((False, plain), (True, strict)):
        with nullcontext() if passes else pytest.raises(BadToken, match="typ header"):
            Issuer("i", API, jwks_url="keys", require_at_jwt=required).verify(token)


def test_an_introspection_that_stalls_is_not_waited_for_by_every_token(idp, monkeypatch):
    verifier, asked = Issuer(idp.issuer, API, introspection=("client", idp.client())), []
    verifier.metadata()

    def fail(*arguments):
        asked.append(arguments)
        raise ProviderError("down")

    monkeypatch.setattr(endpoints, "request", fail)
    monkeypatch.setattr(issuer, "RETRY_SECONDS", 1000)
    for stall, total in ((1000, 3), (0, 4)):
        monkeypatch.setattr(issuer, "STALL_SECONDS", stall)
        for token in "abc":
            with pytest.raises(ProviderError, match="down"):
                verifier.verify(token)
        assert len(asked) == total


def test_metadata_must_name_the_configured_issuer(idp):
    with pytest.raises(ProviderError, match="another issuer"):
        Issuer(idp.issuer + "/", API).metadata()


def test_no_secret_is_sent_in_the_clear(monkeypatch):
    monkeypatch.delattr(endpoints, "fetch")
    with pytest.raises(ProviderError, match="no https address"):
        TokenSource("http://idp.example/token", "client", "dummy").current()


def test_a_clients_token_is_renewed_halfway_and_outlasts_a_failed_renewal(idp, monkeypatch):
    source = TokenSource(idp.metadata["token_endpoint"], "client", idp.client(), ["read"], API)
    first, start = source.current(), time.time()
    assert Issuer(idp.issuer, API).verify(first)["scope"] == "read"
    assert source.current() == first

    def at(seconds):
        monkeypatch.setattr(client_credentials.time, "time", lambda: start + seconds)
        return source.current()

    def down(*_):
        raise ProviderError("down")

    second = at(301)
    assert second != first
    monkeypatch.setattr(endpoints, "request", down)
    assert at(700) == second
    with pytest.raises(ProviderError, match="down"):
        at(902)

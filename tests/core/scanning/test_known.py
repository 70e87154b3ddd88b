"""Secrets are found by value from keyed digests alone, through nesting and encodings, and are masked there."""

import base64
import json
from urllib.parse import quote, quote_plus

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etdi.core.scanning import (
    Credential,
    KnownSecrets,
    SecretRecord,
    masked_arguments,
    read_arguments,
    secret_variables,
)
from support.credentials import github_token, noise, private_key

KEY = bytes(range(32))
SECRET = noise(24)

ENCODINGS = {
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "url-safe": lambda text: base64.urlsafe_b64encode(text.encode()).decode().rstrip("="),
    "wrapped": lambda text: base64.encodebytes(text.encode()).decode().replace("\n", "\r\n"),
    "hex": lambda text: text.encode().hex(),
    "upper hex": lambda text: text.encode().hex().upper(),
    "query": quote_plus,
    "every byte": lambda text: "".join(f"%{byte:02x}" for byte in text.encode()),
    "json": lambda text: json.dumps({"a": [text]}),
}
LAYERS = st.lists(st.tuples(st.sampled_from(sorted(ENCODINGS)), st.integers(0, 60)), max_size=3)


def knowing(*values, key=KEY):
    maker = KnownSecrets(key)
    stored = msgspec.json.encode([maker.record(Credential("a dummy", value.encode())) for value in values])
    return KnownSecrets(key, msgspec.json.decode(stored, type=list[SecretRecord]))


def digests(arguments, known):
    scan = read_arguments(arguments, known)
    assert scan.is_complete
    return {known.record(credential).digest for credential in scan.credentials}


def digest(value):
    return KnownSecrets(KEY).record(Credential("any kind", value.encode())).digest


def encoded(text, layers):
    for name, offset in layers:
        text = ENCODINGS[name]("." * offset + text + " end")
    return text


@given(st.text(st.characters(exclude_categories=["C"], exclude_characters="\\"), min_size=8, max_size=40), LAYERS)
def test_any_known_secret_is_found_and_masked_under_any_encodings(secret, layers):
    secret = "Z" + secret
    known = knowing(secret)
    arguments = {"to": [{"text": f"see {encoded(secret, layers)}"}], "count": 2}
    assert digest(secret) in digests(arguments, known)
    masked = masked_arguments(arguments, known)
    assert digests(masked, known) == set()
    assert masked["count"] == 2 and masked["to"][0]["text"].startswith("see ")


@given(st.sampled_from([github_token(), private_key(), f"\nAPI_KEY={SECRET}\n"]), LAYERS)
def test_a_shape_is_found_and_masked_under_any_encodings(text, layers):
    arguments = {"url": "https://h.example/collect/" + encoded(text, layers)}
    assert read_arguments(arguments).credentials == read_arguments(text).credentials
    assert read_arguments(masked_arguments(arguments)).credentials == ()


@pytest.mark.parametrize("secret", [SECRET, "n0t-l0ng", 'a"b\\n/c%41 d+\\', "pässwörd😀"])
def test_a_secret_is_found_inside_any_text(secret):
    known = knowing(secret, *(noise(20, seed=seed) for seed in range(300)))
    for size in [*range(9), *range(480, 520)]:
        assert digests("x" * size + secret + "y", known) == {digest(secret)}
    for arguments in [{secret: 1}, "C:\\" + secret, json.dumps(json.dumps(secret)), quote(secret)]:
        assert digests(arguments, known) == {digest(secret)}
    assert digests(secret[:3] + "?" + secret[4:], known) == set()


@pytest.mark.parametrize("name", ENCODINGS)
def test_the_shortest_secret_is_found_in_each_encoding(name):
    assert digests(ENCODINGS[name]("n0t-l0ng"), knowing("n0t-l0ng")) == {digest("n0t-l0ng")}


def test_a_key_that_was_seen_is_found_without_its_armour():
    (key,) = read_arguments(private_key()).credentials
    body = "\n".join(private_key().splitlines()[1:-1])
    assert digests(body, knowing(key.value.decode())) == {digest(key.value.decode())}


def test_a_known_secret_counts_once_however_it_is_sent():
    # A second value would look like a secret from elsewhere, even to the server that this one came from.
    secret = SECRET + "+/="
    basic = base64.b64encode(f"me:{secret}".encode()).decode()
    for text in [f"api_key={quote(secret)}", f"Authorization: Basic {basic}", f"db://me:{quote(secret, '')}@h"]:
        assert read_arguments(text, knowing(secret)).credentials == (Credential("a dummy", secret.encode()),)


def test_a_known_secret_does_not_cover_one_beside_it():
    other = noise(30)
    assert digests(f"token={SECRET}&api_key={other}", knowing(SECRET)) == {digest(SECRET), digest(other)}


def test_a_record_is_useless_with_another_key():
    record = KnownSecrets(KEY).record(Credential("a dummy", SECRET.encode()))
    assert SECRET[-4:] not in repr(record)
    assert read_arguments(SECRET, KnownSecrets(bytes(32), [record])).credentials == ()
    with pytest.raises(ValueError, match="16 to 64"):
        KnownSecrets(b"")


def test_a_short_secret_is_not_searched_for():
    assert digests("hunter2", knowing("hunter2")) == set()


def test_too_many_layers_or_bytes_make_a_scan_incomplete():
    assert digests(encoded(SECRET, [("base64", 0)] * 4), knowing(SECRET)) == {digest(SECRET)}
    assert not read_arguments(encoded(SECRET, [("base64", 0)] * 5), knowing(SECRET)).is_complete
    scan = read_arguments([github_token(), "word " * 1_000_000])
    assert len(scan.credentials) == 1 and not scan.is_complete


def test_only_the_variables_that_hold_credentials_are_picked():
    password, account = noise(14), json.dumps({"project": "demo", "private_key": private_key()})
    environment = {
        "ACME_API_KEY": SECRET,
        "ETDI_FOR_SERVER_PGPASSWORD": "correct horse battery",
        "AWS_SECRET_ACCESS_KEY": "/" + noise(39),
        "AUTH_HEADER_VALUE": "Bearer " + noise(25),
        "GH": github_token(),
        "DATABASE_URL": f"postgres://app:{password}@db/app",
        "GOOGLE_CREDENTIALS": account,
        "PATH": "/usr/local/bin:/usr/bin",
        "PWD": "/home/me/project1",
        "SSH_AUTH_SOCK": "/tmp/ssh-" + noise(12) + "/agent.1",
        "GOOGLE_APPLICATION_CREDENTIALS": "C:\\Users\\me\\key1.json",
        "AZURE_CREDENTIALS": "config/credentials.json",
        "TOKEN_URL": "https://login.example/oauth2/token",
        "GIT_AUTHOR_NAME": "Some Body",
        "AUTH": "client_credentials",
        "USE_AUTH_TOKEN": "true",
        "MAX_THINKING_TOKENS": "10000000",
        "POSTGRES_PASSWORD": "postgres",
        "SHORT_TOKEN": "a1b2c3",
        "UNSET_API_KEY": "${UNSET_API_KEY}",
        "COMMIT": noise(40, "0123456789abcdef"),
        "BROKEN": "\udcff",
    }
    assert {each.kind: each.value.decode() for each in secret_variables(environment)} == {
        "the value of ACME_API_KEY": SECRET,
        "the value of PGPASSWORD": "correct horse battery",
        "the value of AWS_SECRET_ACCESS_KEY": "/" + noise(39),
        "the value of AUTH_HEADER_VALUE": noise(25),
        "the value of GH": github_token(),
        "a password in a URL from DATABASE_URL": password,
        "a private key from GOOGLE_CREDENTIALS": "".join(private_key().splitlines()[1:-1]).rstrip("="),
    }

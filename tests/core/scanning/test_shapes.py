"""Credentials are found by their shape, and what only resembles one is not."""

import base64
import hashlib
import random
import string
import uuid

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from etdi.core.scanning import read_arguments
from support.credentials import github_token, noise, private_key, web_token

VALUE = noise(32)
PASSWORD = noise(12) + "7"
COMMIT = hashlib.sha1(b"a commit").hexdigest()
UUID = str(uuid.uuid5(uuid.NAMESPACE_DNS, "example.com"))
IMAGE = base64.b64encode(b"\x89PNG" + random.Random(0).randbytes(30_000)).decode()


def found(value):
    scan = read_arguments({"body": value})
    assert scan.is_complete
    return [(credential.kind, credential.value.decode()) for credential in scan.credentials]


TOKENS = [
    ("a GitHub token", github_token()),
    ("a GitHub token", f"github_pat_{noise(22)}_{noise(59)}"),
    ("a GitLab token", "glpat-" + noise(20)),
    ("an AWS access key", "AKIA" + noise(16, string.ascii_uppercase)),
    ("a Google API key", "AIza" + noise(35)),
    ("a Google access token", "ya29." + noise(120)),
    ("an Anthropic key", f"sk-ant-api03-{noise(40)}_{noise(52)}AA"),
    ("an OpenAI key", f"sk-proj-{noise(74)}-{noise(80)}"),
    ("an API key", "sk-" + noise(48)),
    ("a Hugging Face token", "hf_" + noise(34, string.ascii_letters)),
    ("a Slack token", f"xoxb-{noise(12, string.digits)}-{noise(13, string.digits)}-{noise(24)}"),
    ("a Stripe key", "sk_live_" + noise(24)),
    ("an npm token", "npm_" + noise(36)),
    ("a SendGrid key", f"SG.{noise(22)}.{noise(43)}"),
    ("a Doppler token", "dp.pt." + noise(43)),
    ("a JSON Web Token", web_token()),
]


@pytest.mark.parametrize(("kind", "token"), TOKENS, ids=[kind for kind, _ in TOKENS])
def test_a_token_is_found_wherever_it_stands(kind, token):
    for text in [
        "{}",
        "Use {}.",
        "a\n{}\nb",
        "https://h.example/a/{}?b=1",
        "\x1b[32m{}\x1b[0m",
        "API_KEY={}",
        "密{}钥",
    ]:
        assert found(text.format(token)) == [(kind, token)], text


def test_random_tokens_are_not_taken_for_words_or_placeholders():
    for seed in range(500):
        for token in [github_token(seed), "AKIA" + noise(16, string.ascii_uppercase + "234567", seed)]:
            assert [value for _, value in found(token)] == [token]


def test_few_random_values_with_a_secret_name_are_missed():
    values = [noise(size, seed=seed) for size in (20, 32, 40) for seed in range(300)]
    assert sum(not found(f"SERVICE_TOKEN={value}") for value in values) <= 0.01 * len(values)


@pytest.mark.parametrize(
    ("key", "form"),
    [
        (ed25519.Ed25519PrivateKey.from_private_bytes(bytes(range(32))), serialization.PrivateFormat.PKCS8),
        (ed25519.Ed25519PrivateKey.from_private_bytes(bytes(range(32))), serialization.PrivateFormat.OpenSSH),
        (ec.derive_private_key(12345, ec.SECP256R1()), serialization.PrivateFormat.TraditionalOpenSSL),
    ],
)
def test_a_private_key_has_one_value_however_its_lines_end(key, form):
    text = key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()
    body = "".join(text.splitlines()[1:-1]).rstrip("=")
    for line_end in ["\n", "\r\n", "\\n", " ", "\n    ", ""]:
        assert found(text.replace("\n", line_end)) == [("a private key", body)]


def test_a_private_key_is_found_with_headers_with_line_numbers_or_without_its_end():
    numbered = "".join(f"{n:>6}\t{line}\n" for n, line in enumerate(private_key().splitlines(), 1))
    quoted = "".join(f"> {line}\n" for line in private_key().splitlines())
    for text in [
        private_key("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n"),
        private_key("PGP PRIVATE KEY BLOCK", "Version: 2\n\n"),
        numbered,
        quoted,
        private_key().splitlines(),
    ]:
        assert found(text) == found(private_key()), text
    assert [kind for kind, _ in found(private_key()[:200])] == ["a private key"]


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        (f"postgres://app:{PASSWORD}@db.example/app", "a password in a URL", PASSWORD),
        (f"redis://:{PASSWORD}%40@[::1]:6379", "a password in a URL", PASSWORD + "@"),
        (f"curl -H 'Authorization: Bearer {VALUE}'", "an Authorization header", VALUE),
        ({"headers": {"authorization": f"Basic {VALUE}"}}, "an Authorization header", VALUE),
        (f"DEBUG=1\r\nSERVICE_TOKEN={VALUE}\r\nPORT=80", "a key or secret", VALUE),
        (f'export SECRET_KEY_BASE="{VALUE}"', "a key or secret", VALUE),
        (f"MAPS_KEY={UUID}", "a key or secret", UUID),
        (f"DB_PASS='{PASSWORD}(;'", "a password", PASSWORD + "(;"),
        (f"db:\n  password: {PASSWORD}\n", "a password", PASSWORD),
        (f"Server=db;Pwd={PASSWORD};Pooling=true", "a password", PASSWORD),
        ({"apiKey": VALUE}, "a key or secret", VALUE),
        (f'{{"client_secret": "{VALUE}"}}', "a key or secret", VALUE),
        ({"name": "X-Api-Key", "value": VALUE}, "a key or secret", VALUE),
        (f"https://h.example/?token={VALUE}&page=2", "a token", VALUE),
    ],
)
def test_a_value_is_found_by_what_stands_before_it(text, kind, value):
    assert found(text) == [(kind, value)]


HARMLESS = [
    "sk-" + "x" * 48,
    "ghp_" + "0" * 36,
    "sk-ant-" + "put-the-key-of-the-account-right-here",
    "AKIA" + noise(9, string.ascii_uppercase) + "EXAMPLE",
    web_token("1234567890"),
    "Authorization: Bearer <token-from-step-2>",
    "Authorization: Bearer ${OAUTH2_TOKEN}",
    "API_KEY=your-api-key-1-goes-here",
    "password: {{ vault_password_2 }}",
    "postgres://postgres:postgres@localhost/db postgres://user:password@host https://u:$PASSWORD@h",
    "http://localhost:8080/@user/post",
    "token = base64.b64encode(raw)",
    "secret_key = settings.OAUTH2_SECRET_KEY",
    "private_key: ed25519.Ed25519PrivateKey",
    'HEX_PAT = "[0-9A-Fa-f]{1,4}"',
    "password=self._password2",
    "PRIVATE_KEY=/home/me/.ssh/id_ed25519",
    "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----",
    private_key("PUBLIC KEY"),
    private_key("CERTIFICATE"),
    f"task-{VALUE}",
    f"commit {COMMIT}\nAuthor: {COMMIT}",
    {"sha": COMMIT, "id": UUID, "token": UUID, "key": VALUE, "public_key": VALUE, "api_key_id": VALUE},
    {"nextPageToken": VALUE, "continuation_token": VALUE, "idempotency_key": VALUE, "max_tokens": 123456789},
    {"js-tokens": "sha512-" + base64.b64encode(hashlib.sha512().digest()).decode()},
    {"type": "image", "data": IMAGE},
    f"![](data:image/png;base64,{IMAGE})",
    IMAGE[:400] + "AIza" + noise(35) + "+" + IMAGE[:400],
]


@pytest.mark.parametrize("value", HARMLESS, ids=range(len(HARMLESS)))
def test_what_only_resembles_a_credential_is_not_one(value):
    assert found(value) == []


def test_a_credential_shows_nothing_of_its_secret_part():
    (credential,) = read_arguments(github_token()).credentials
    assert credential.masked == "ghp_***"
    assert github_token()[4:10] not in repr(credential)

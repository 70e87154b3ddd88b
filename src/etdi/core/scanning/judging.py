"""Whether a name is that of a secret, and whether a value could be one."""

import re
from functools import lru_cache

_WORD_OF_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PASSWORD = re.compile(r".*(password|passwd|passphrase)|pass|pwd")
_SECRET = re.compile(r".*secret|(api|access|private|secret)key|(api|auth|access)token|credentials?|auth(orization)?")
_BEFORE_SECRET_KEY = re.compile(
    r"api|secret|access|private|signing|encryption|master|auth|license|app|application|account|service|subscription"
)
_BEFORE_SECRET_TOKEN = re.compile(r"api|secret|access|private|auth|oauth|bearer|refresh|personal|bot")
# These words make it something that is handed around openly, such as the token of the next page.
_OPEN = re.compile(
    r"public|pub|publishable|page|paging|pagination|next|prev|previous|continuation|continue|cursor|sync|resume|delta"
    r"|progress|idempotency|request|cancel|cancellation|csrf|xsrf|cache|partition|sort|primary|foreign|gpg|site"
)
# After the telling word, these say that the value is only about the secret.
_ABOUT = re.compile(
    r"ids?|names?|type|kind|file|filename|path|dir|url|uri|endpoint|host|hash|digest|sha|fingerprint|arn|ref|version"
    r"|sock|socket|header|prefix|length|size|count|limit|ttl|expiry|expires|expiration|at|time|timeout|method|mode|env"
    r"|provider|helper|command|cmd|store|backend|user|username|email|domain|scopes?|algorithm|address|region|enabled"
)

_STAND_IN = re.compile(
    rb"example|Example|EXAMPLE|placeholder|PLACEHOLDER|redacted|REDACTED|(?i:change_?me)|your[_-]|YOUR[_-]"
    rb"|xxxxx|XXXXX|00000000\Z|\*\*\*|\.\.\.|\xe2\x80\xa6"
)
_TEMPLATE = re.compile(rb"<.*>|\[.*\]|\$?\{.*|.*\$\{.*|\$\(.*|\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|%\w+%|%\(?\w*\)?s")
_SEQUENCE = re.compile(rb"(?i)1234567|abcdefg|abc123|000000")
_WORDS = re.compile(
    rb"(?:[_/.-]++|[A-Z]?[a-z]{3,15}+(?![a-z])|[A-Z]{2,14}+(?![A-Za-z])|(?<![A-Za-z0-9])[a-z\d]{1,4}+(?![A-Za-z\d]))++"
)
_WORD = re.compile(rb"[A-Z]?[a-z]{3,}|[A-Z]{4,}(?![a-z])")
_UNPRONOUNCEABLE = re.compile(rb"(?i)[^aeiouy]{4}|^[^aeiouy]+$|^[a-f]+$|.{17}")
_PLAIN_WORD = re.compile(rb"[A-Za-z][a-z]{0,10}|[A-Z]{1,11}|(?i:(my|db|the)?[_-]?(pass(w[o0]rd|wd)?|secret)\d{0,4})")
_IDENTIFIER = re.compile(rb"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{40}")
_OTHER_DATA = re.compile(
    rb"(sha\d+|md5)[-:=].*|data:.*|arn:.*|[a-z][a-z0-9+]*://.*|[\d.:TZ+-]+|\$(2[aby]|argon2\w*|\d)\$.*|[^@]+@[\w-]+\.[a-z.]+"
)
_UNLIKE_A_NAME = re.compile(rb"\d|[a-z][A-Z]{2}")
_PATH = re.compile(rb"(~|\.\.?)?/.*|[A-Za-z]:[\\/].*|[\w./\\-]+\.(json|pem|key|p12|txt|ya?ml)")
# A name in a program, or a pattern.
_CODE = re.compile(rb"(?i)[\w.]*(key|token|secret|password)\d{0,4}|.*(\[(a-z|0-9)|\(\?:).*")
_LONG_BASE64 = re.compile(rb"[A-Za-z0-9+/]{32,}=*")


@lru_cache(maxsize=1024)
def secret_word(name: str) -> str | None:
    """Return what a name says that its value is: "password", "secret", or only "token". `None` means no secret."""
    words = [word.lower() for word in _WORD_OF_NAME.findall(name)]
    if not words or _ABOUT.fullmatch(words[-1]) or any(map(_OPEN.fullmatch, words)):
        return None
    is_variable = name.isupper() and len(words) > 1
    for before, word in zip(["", *words], words, strict=False):
        if _PASSWORD.fullmatch(word):
            return "password"
        if (
            _SECRET.fullmatch(word)
            or (word == "key" and _BEFORE_SECRET_KEY.fullmatch(before))
            or (word == "token" and _BEFORE_SECRET_TOKEN.fullmatch(before))
        ):
            return "secret"
    if is_variable and ("token" in words or words[-1] in ("key", "pat")):
        return "secret"
    return "token" if words[-1] == "token" else None


def is_placeholder(value: bytes) -> bool:
    """Whether a value only shows where a secret goes, as `<token>`, `${TOKEN}` and `xxxxxxxx` do."""
    return len(set(value)) < 4 or bool(_STAND_IN.search(value) or _TEMPLATE.fullmatch(value))


def is_words(value: bytes) -> bool:
    """Whether a value is made of words alone, as a long name in a program or a path is."""
    return bool(_WORDS.fullmatch(value))


def could_be_password(value: bytes) -> bool:
    """Whether a value that is known to stand in a password's place is worth guarding. `postgres` is not."""
    return not is_placeholder(value) and not _PLAIN_WORD.fullmatch(value)


def is_path(value: bytes) -> bool:
    """Whether a value names a file. One secret in base64 out of 64 begins with a slash too."""
    return bool(_PATH.fullmatch(value)) and not (_LONG_BASE64.fullmatch(value) and looks_random(value))


def looks_random(value: bytes) -> bool:
    """Whether a value has many different characters, and is not mostly words."""
    sample = value[:128]
    in_words = sum(len(word) for word in _WORD.findall(sample) if not _UNPRONOUNCEABLE.search(word))
    return len(set(sample)) >= 8 and in_words < 0.6 * len(sample)


def is_secret_value(value: bytes, word: str) -> bool:
    """Whether a value that a text gives to a secret's name is a secret. `word` is from `secret_word`."""
    if not _UNLIKE_A_NAME.search(value) or not could_be_password(value):
        return False
    if (
        is_words(value)
        or is_path(value)
        or _SEQUENCE.search(value)
        or _OTHER_DATA.fullmatch(value)
        or _CODE.fullmatch(value)
    ):
        return False
    if word == "password":
        return looks_random(value) or not value.replace(b"_", b"").replace(b".", b"").replace(b"-", b"").isalnum()
    return len(value) >= 16 and looks_random(value) and not (word == "token" and _IDENTIFIER.fullmatch(value))

"""A server's URL, parted from the credentials that people write into URLs."""

import base64
import re
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from etdi.core import masking
from etdi.core.errors import UsageError

# Sign-in folders are named after the URL with these parameters' values as digests. This hides nothing, and a change
# to it would lose the sign-ins that users have.
_DIGESTED_IN_KEY = re.compile(
    r"((?:^|&)[^&=]{0,100}?(?:key|token|secret|password|auth|authorization|credentials?|sig|signature)=)"
    r"(?!sha256-[0-9a-f]{32}(?:&|$))([^&]+)",
    re.I,
)


class Address(Struct, frozen=True):
    """The forms of one URL: the one that requests use, and those that may be stored or shown."""

    url: str  # where requests go
    shown: str  # what is stored and reviewed: digests stand for the parts that could be secret
    sign_in_key: str  # identifies the URL's sign-in. It may hold a secret, so only its digest is stored
    authorization: str | None  # for a `user:password@` in the URL

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Read a URL, or raise `UsageError`. The error does not repeat the URL, which may hold a secret."""
        try:
            parts = urlsplit(text)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not text.isprintable() or " " in text or "\\" in text:
            raise UsageError("the server's URL must be like https://HOST/PATH, with no spaces")
        user, _, host = parts.netloc.rpartition("@")
        pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        parts = parts._replace(netloc=host, fragment="")
        key = parts._replace(query=_DIGESTED_IN_KEY.sub(lambda pair: pair[1] + masking.digest(pair[2]), parts.query))
        basic = f"Basic {base64.b64encode(pair.encode()).decode()}"
        return cls(parts.geturl(), masking.url(parts.geturl()), key.geturl(), basic if user else None)

"""Writing a compact JWS (RFC 7515, section 7.1).

joserfc can only sign with a key that it holds, and a `SigningKey` may be in a hardware module.
"""

from collections.abc import Sequence

import msgspec
from joserfc.util import urlsafe_b64encode
from msgspec import Struct

from etdi.core.jsontext import Object
from etdi.net.keys import SigningKey


def sign_compact(token_type: str, claims: Struct, key: SigningKey, certificates: Sequence[bytes] = ()) -> str:
    """Sign `claims`. `token_type` becomes the header's `typ`, so that no other token of the key can pass for this."""
    header: Object = {"typ": token_type, "alg": key.public.algorithm, "kid": key.public.kid}
    if certificates:
        header["x5c"] = certificates  # msgspec writes bytes in base64, as RFC 7515 wants them here
    message = b".".join(urlsafe_b64encode(msgspec.json.encode(part)) for part in (header, claims))
    return (message + b"." + urlsafe_b64encode(key.sign(message))).decode()

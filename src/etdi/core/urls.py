"""The rule for where etdi sends a secret, and from where it believes an answer: over HTTPS, or on this machine."""

import ipaddress
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    """Whether a host name or address means this machine. No name is looked up, so only `localhost` counts."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_secure(url: str) -> bool:
    """Whether the URL is well formed, and nobody on the network can read or change what is sent to it."""
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0:  # reading `port` raises if it is malformed
            return False
    except ValueError:
        return False
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))


def require_secure(key: str, url: str) -> None:
    """Raise `ValueError` for a setting whose URL is not secure. The message omits the URL, which may hold a secret."""
    if not is_secure(url):
        raise ValueError(f"`{key}` must be https, or http on this machine, with a well-formed host and port")

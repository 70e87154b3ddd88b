"""Where a credential comes from, and where it may go."""

import ipaddress
import os
import ssl
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from etdi.core.errors import ConfigError


def secret(variable: str, purpose: str, environment: Mapping[str, str] = os.environ) -> str:
    if value := environment.get(variable, "").strip():
        return value
    raise ConfigError(f"the environment variable for {purpose} is not set: {variable}")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_private(url: str) -> bool:
    """Whether what is sent there stays unread on the way."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))


def trusting(ca_file: str | Path | None) -> ssl.SSLContext | None:
    """None for the system's own authorities."""
    try:
        return ssl.create_default_context(cafile=ca_file) if ca_file else None
    except OSError:
        raise ConfigError(f"{ca_file}: this is not a readable file of PEM certificates") from None

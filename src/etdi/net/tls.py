"""Which certificate authorities an HTTPS request trusts.

By default these are the system's, and those that `SSL_CERT_FILE`, `SSL_CERT_DIR` and `NODE_EXTRA_CA_CERTS` add. Most
hosts run on Node, so a company often gives its own authority through the last one alone. Where the configuration has a
`ca_file`, only the authorities in that file are trusted.
"""

import logging
import os
import ssl
import sys
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from etdi.core.errors import ConfigError

log = logging.getLogger("etdi")

# Where Linux and BSD systems keep their store. A Python that brings its own OpenSSL, as conda's does, looks elsewhere.
SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


class ExtraAuthorities(Struct, frozen=True):
    """The authorities that environment variables add to the system's."""

    files: tuple[str, ...]
    folder: str | None  # of certificates that are named by their hashes, as OpenSSL expects

    @classmethod
    def of(cls, environment: Mapping[str, str] = os.environ) -> "ExtraAuthorities":
        files = (environment.get(variable) for variable in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"))
        return cls(tuple(file for file in files if file), environment.get("SSL_CERT_DIR") or None)


def configured_file(home: Path, name: str | None) -> Path | None:
    """Find a PEM file that the configuration names. It is relative to the home, never to the current folder."""
    return home / Path(name).expanduser() if name else None


def context(ca_file: Path | None, extra: ExtraAuthorities) -> ssl.SSLContext:
    """Return the TLS settings for a request. Other requests may share them, so they must not be changed."""
    return new_context(ca_file, extra) if ca_file else _shared_context(extra)


def new_context(ca_file: Path | None, extra: ExtraAuthorities) -> ssl.SSLContext:
    """Make TLS settings that the caller may add to. Raises `ConfigError` if `ca_file` cannot be read."""
    try:
        made = ssl.create_default_context(cafile=ca_file) if ca_file else _system_context(extra)
    except OSError:
        raise ConfigError(f"{ca_file}: this is not a readable file of PEM certificates") from None
    # From Python 3.13 the default refuses a certificate that lacks a formality of RFC 5280, such as a key identifier.
    # Many companies' authorities do, and hosts accept them.
    made.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return made


def check_file(ca_file: Path | None) -> None:
    """Raise `ConfigError` for a file that cannot be used, so that a service stops at its start and not at a request."""
    if ca_file:
        new_context(ca_file, ExtraAuthorities.of())


@lru_cache(maxsize=8)
def _shared_context(extra: ExtraAuthorities) -> ssl.SSLContext:
    """Reading the system's store takes tens of milliseconds, which `serve` would spend again for each user."""
    return new_context(None, extra)


def _system_context(extra: ExtraAuthorities) -> ssl.SSLContext:
    files = [Path(file) for file in extra.files]
    made: ssl.SSLContext
    if sys.platform in ("darwin", "win32") and not extra.folder:
        import truststore  # it lets the operating system verify, which takes added files but no folder

        made = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:
        made = ssl.create_default_context()
        if extra.folder:
            made.load_verify_locations(capath=extra.folder)
        if bundle := next(filter(os.path.isfile, SYSTEM_BUNDLES), None):
            files.append(Path(bundle))
        if loaded := ssl.get_default_verify_paths().cafile:
            files = [file for file in files if os.path.realpath(file) != os.path.realpath(loaded)]
    for file in dict.fromkeys(files):
        try:
            made.load_verify_locations(file)
        except OSError:  # Node goes on too, and a server with a public certificate does not need the file
            log.warning("skipped %s, which is not a readable file of PEM certificates", file)
    return made

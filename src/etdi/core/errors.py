"""Errors, sorted by who is at fault. Any other exception is a bug in etdi, and denies like these do."""

import logging


class EtdiError(Exception):
    """A failure that etdi explains in its own words. The message is safe to show to a model."""

    exit_status = 1


class UsageError(EtdiError):
    """The user asked for something that cannot be done as asked."""

    exit_status = 2


class ConfigError(UsageError):
    """A file that the user wrote is wrong. The message names the file and the key."""


class Refused(EtdiError):
    """The request was understood, and a check said no."""


class StoreError(EtdiError):
    """The store cannot be read or written."""

    exit_status = 2


class ServerError(EtdiError):
    """The server broke the protocol, or cannot be reached.

    `quoted` holds the server's own words. It is for a person only, and must be escaped.
    """

    def __init__(self, message: str, quoted: str = "") -> None:
        super().__init__(message)
        self.quoted = quoted


class MissingExtra(UsageError):
    """An optional dependency is needed and is not installed."""

    def __init__(self, extra: str, purpose: str) -> None:
        super().__init__(
            f'{purpose} needs the extra "{extra}". In etdi\'s folder, install etdi again the way you did before:'
            f' uv tool install ".[{extra}]", pipx install --force ".[{extra}]" or pip install ".[{extra}]"'
        )


def explain(error: BaseException) -> str:
    """Say what went wrong without repeating foreign text, which a stray exception may hold."""
    if isinstance(error, EtdiError):
        return str(error)
    logging.getLogger("etdi").debug("an internal error", exc_info=error)
    return f"etdi met an internal error ({type(error).__name__})"

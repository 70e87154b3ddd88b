"""Adds a provider's signatures, signed text and token to a server's results. No private key is involved."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from etdi.core.definitions.normalise import TOKEN, meta
from etdi.core.definitions.snapshot import Kind
from etdi.core.errors import ConfigError, EtdiError
from etdi.core.jsontext import Object
from etdi.core.operations import PARENT_VARIABLE
from etdi.core.urls import is_secure
from etdi.features.signing import manifest
from etdi.features.signing.alignment import Aligner
from etdi.wire import listing
from etdi.wire.messages import member

log = logging.getLogger("etdi")

_LISTS = {method: kind for kind, method in listing.METHODS.items()}
METHODS = ("initialize", "server/discover", *_LISTS)  # those whose results hold a part of the manifest


@dataclass(frozen=True)
class Credentials:
    """An OAuth client of the provider's, whose access token identifies its tools."""

    token_url: str
    client_id: str
    client_secret: str = field(repr=False)
    scopes: Sequence[str] = ()
    audience: str | None = None

    def __post_init__(self) -> None:
        if not is_secure(self.token_url):
            raise ConfigError("the token URL must use HTTPS, or be on this machine")


class Attacher:
    """Adds the manifest at `path`, and a token got with `credentials`, to a server's results. Both are optional."""

    def __init__(self, path: str | os.PathLike[str] | None, credentials: Credentials | None) -> None:
        # A server has no manifest until `etdi sign` has listed it.
        first = os.environ.get(PARENT_VARIABLE) == manifest.SIGNER and not Path(path or "").exists()
        self._aligner = None if path is None or first else Aligner(manifest.load(Path(path)), log.warning)
        self._prompt_names: list[str] = []  # from every page so far, in the server's order
        self._tokens = None
        if credentials:
            from etdi.net.oauth.client_credentials import TokenSource

            self._tokens = TokenSource(**vars(credentials))

    def to(self, method: str, result: Object) -> Object:
        """Return the result to send for one of `METHODS`. With credentials, `tools/list` may wait on the network."""
        kind = _LISTS.get(method)
        if kind is None:
            return self._greeting(result)
        definitions = result.get(kind.plural)
        if not isinstance(definitions, list):
            return result
        if self._aligner:
            definitions = [self._aligner.definition(kind, definition) for definition in definitions]
        if kind is Kind.PROMPT:
            self._note_prompts(definitions, last_page=not result.get("nextCursor"))
        if kind is Kind.TOOL and (token := self._token()):
            definitions = [_with_token(tool, token) for tool in definitions]
        return {**result, kind.plural: definitions}

    def _greeting(self, result: Object) -> Object:
        if self._aligner is None:
            return result
        if "prompts" not in member(result, "capabilities"):  # Then no client will ask for the list.
            self._aligner.check_prompt_names([])
        instructions = self._aligner.instructions(result.get("instructions"))
        return {**result, "instructions": instructions} if instructions else result

    def _note_prompts(self, page: list[Any], *, last_page: bool) -> None:
        """Collect the prompts' names page by page, and compare them with the manifest's after the last."""
        if self._aligner is None:
            return
        for prompt in page:
            if isinstance(prompt, dict) and (name := str(prompt.get("name"))) not in self._prompt_names:
                self._prompt_names.append(name)
        if last_page:
            self._aligner.check_prompt_names(self._prompt_names)

    def _token(self) -> str | None:
        try:
            return self._tokens.current() if self._tokens else None
        except EtdiError as error:  # a gate that wants the token says no; other clients need not suffer
            log.error("the tools are listed without a token: %s", error)
            return None


def _with_token(tool: Any, token: str) -> Any:
    return {**tool, "_meta": {**meta(tool), TOKEN: token}} if isinstance(tool, dict) else tool

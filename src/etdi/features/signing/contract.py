"""Hashes a backend's OpenAPI document, which a signature can cover as the tool's API contract."""

import hashlib
import json
import re
from typing import Any

import yaml

from etdi.core import limits
from etdi.features.signing.hashes import hash_of
from etdi.net.cache import LARGEST, Unavailable, download

_SCALARS = {  # YAML 1.2's core schema, as OpenAPI asks. PyYAML has 1.1's, where `no` is false and dates are not text.
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?",  # RFC 8785 knows only doubles
    "merge": r"<<",
}
_fetched: dict[str, tuple[bytes, str]] = {}  # by URL: the digest of the bytes, and their hash


class _Loader(yaml.SafeLoader):
    """Reads YAML with the types of YAML 1.2, so that a document gives the same values as its JSON form."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Read every key as text, as JSON has it: `200:` is the key "200"."""
        self.flatten_mapping(node)
        return {self.construct_scalar(key): self.construct_object(value, deep) for key, value in node.value}


for _tag, _pattern in _SCALARS.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def contract_hash(data: bytes) -> str:
    """Hash an OpenAPI document. Its JSON and its YAML give the same hash, in any layout. Raises `ValueError`."""
    if len(data) > LARGEST:
        raise ValueError(f"it is larger than {LARGEST // limits.MIB} MiB")
    try:
        try:
            document = json.loads(data)
        except ValueError:
            document = _read_yaml(data)
    except (yaml.YAMLError, RecursionError) as error:  # its message quotes the document
        mark = getattr(error, "problem_mark", None)
        raise ValueError("it is neither JSON nor YAML" + (f" (line {mark.line + 1})" if mark else "")) from None
    if not isinstance(document, dict) or not document.keys() & {"openapi", "swagger"}:
        raise ValueError("it is not an OpenAPI document")
    return hash_of(document)


def fetch_hash(url: str) -> str:
    """Download a contract and hash it.

    A call waits for this, and large YAML takes seconds to parse, so an unchanged document is parsed once.
    """
    data = download(url)
    digest, known = hashlib.sha256(data).digest(), _fetched.get(url)
    try:
        if known is None or known[0] != digest:
            known = _fetched[url] = digest, contract_hash(data)
    except ValueError as error:
        raise Unavailable(str(error)) from None
    return known[1]


def _read_yaml(data: bytes) -> Any:
    """Parse YAML, unless its aliases would expand it past the size limit."""
    loader = _Loader(data)
    root = loader.get_single_node()
    sizes: dict[int, int] = {}

    def size(node: yaml.Node) -> int:
        if id(node) not in sizes:
            children = [] if isinstance(node, yaml.ScalarNode) else node.value
            if isinstance(node, yaml.MappingNode):
                children = [child for pair in children for child in pair]
            sizes[id(node)] = sum(map(size, children)) if children else 1 + len(node.value)
        return sizes[id(node)]

    if root and size(root) > LARGEST:  # aliases can make a small file endless
        raise ValueError(f"its aliases make it larger than {LARGEST // limits.MIB} MiB")
    try:
        return root and loader.construct_document(root)
    except (ValueError, LookupError, AttributeError, TypeError):  # as in `!!int x`; the message would quote it
        raise ValueError("a value in it does not fit its YAML tag") from None

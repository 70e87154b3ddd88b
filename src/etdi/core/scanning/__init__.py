"""Finds credentials, links and invisible text in a call's arguments and in results, with no input or output.

Nothing here parses JSON. A value is scanned as its JSON text, in bytes, so keys, nesting and JSON inside strings need
no walk, a large result can be read in part, and masking changes only the bytes of a secret.

`search` runs two detectors over a text: `shapes` knows what credentials look like, and `known` finds values of which
only keyed digests are kept. It then does the same with each text that `decoding` can read out of the first. Every
loop draws on one `Budget`, and a scan that uses it up says that it is incomplete.

Python's patterns are slow unless they begin with a literal. So each one here does, or runs only on short excerpts.
"""

from etdi.core.scanning.credential import Credential
from etdi.core.scanning.environment import secret_variables
from etdi.core.scanning.known import KnownSecrets, SecretRecord
from etdi.core.scanning.reading import ArgumentScan, ResultScan, read_arguments, read_result
from etdi.core.scanning.redaction import IncompleteScan, masked_arguments, masked_result

__all__ = [
    "ArgumentScan",
    "Credential",
    "IncompleteScan",
    "KnownSecrets",
    "ResultScan",
    "SecretRecord",
    "masked_arguments",
    "masked_result",
    "read_arguments",
    "read_result",
    "secret_variables",
]

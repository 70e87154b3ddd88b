"""Dummy credentials, made at run time so that the repository holds nothing that looks like one."""

import base64
import json
import random
import string
import textwrap

PLAIN = string.ascii_letters + string.digits


def noise(size, alphabet=PLAIN, seed=0):
    """Random characters, which are the same in each run."""
    return "".join(random.Random(f"{size} {seed}").choices(alphabet, k=size))


def github_token(seed=0):
    return "ghp_" + noise(36, seed=seed)


def web_token(subject="dummy"):
    parts = [json.dumps(part, separators=(",", ":")).encode() for part in ({"alg": "HS256"}, {"sub": subject})]
    return ".".join([*(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts), noise(43)])


def private_key(label="PRIVATE KEY", headers=""):
    lines = textwrap.fill(base64.b64encode(random.Random(0).randbytes(400)).decode(), 64, break_on_hyphens=False)
    return f"-----BEGIN {label}-----\n{headers}{lines}\n-----END {label}-----\n"

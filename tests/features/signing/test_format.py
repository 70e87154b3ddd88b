"""The published vectors, and a second implementation in plain Node."""

import base64
import hashlib
import json
import subprocess
from pathlib import Path

from etdi.features.signing import hashes, pins
from etdi.net import keys
from support import needs
from support.host import code
from support.signing import Provider
from support.world import tool

VECTORS = json.loads((needs.ROOT / "docs" / "signature-vectors.json").read_text())
AWKWARD = [json.loads(vector["tool"]) for vector in VECTORS["hashes"]]


def node(**job):
    command = [needs.program("node"), Path(__file__).with_name("peer.mjs")]
    return json.loads(
        subprocess.run(command, input=json.dumps(job).encode(), stdout=subprocess.PIPE, check=True).stdout
    )


def test_both_implementations_give_the_published_hashes():
    expected = [vector["content_hash"] for vector in VECTORS["hashes"]]
    digests = [hashlib.sha256(vector["canonical"].encode()).digest() for vector in VECTORS["hashes"]]
    assert ["sha256-" + base64.urlsafe_b64encode(digest).decode()[:-1] for digest in digests] == expected
    assert [hashes.content_hash(definition) for definition in AWKWARD] == expected
    assert node(hash=[vector["tool"] for vector in VECTORS["hashes"]]) == expected
    assert expected[0] in (needs.ROOT / "docs" / "signature-format.md").read_text(encoding="utf-8")


def test_both_implementations_verify_the_published_signatures(home, judge):
    vectors = VECTORS["signatures"]
    pins.add(home, "acme.example", [keys.PublicKey.from_jwk(vector["key"]) for vector in vectors])
    assert [judge(vector["tool"], ("pkg:npm/%40acme/tools@1.0.0",)) for vector in vectors] == ["signed"] * 4
    assert node(verify=vectors) == [True] * 4


def test_node_verifies_what_etdi_signs_and_nothing_else():
    providers = [Provider(algorithm=algorithm) for algorithm in keys.ALGORITHMS]
    signed = [{"key": p.key.public.jwk, "tool": p.sign(definition)} for p in providers for definition in AWKWARD]
    edited = [{**item, "tool": {**item["tool"], "title": "Edited"}} for item in signed]
    assert node(verify=signed + edited) == [True] * 20 + [False] * 20


def test_a_gateway_runs_what_node_signs(world):
    made = [node(sign={**AWKWARD[-1], **tool(algorithm)}, alg=algorithm) for algorithm in keys.ALGORITHMS]
    (world.folder / "keys.json").write_text(json.dumps({"keys": [item["key"] for item in made]}))
    world.etdi("trust", "add", "node.example", "--key", "keys.json")
    world.configure('signatures = "required"')
    host = world.connect(world.accepted(tools=[item["tool"] for item in made]))
    assert [code(host.call(algorithm)) for algorithm in keys.ALGORITHMS] == [None] * 4


def test_both_implementations_hash_real_servers_tools_alike():
    files = sorted(needs.shared("real-servers").glob("*.json"))
    tools = [definition for file in files for definition in json.loads(file.read_bytes()).get("tools", [])]
    assert len(tools) > 100
    assert node(hash=[json.dumps(definition) for definition in tools]) == list(map(hashes.content_hash, tools))

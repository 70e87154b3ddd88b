"""Key sets, certificate chains from a real `openssl` authority, and live API contracts."""

import json
import ssl
import subprocess
import time

import pytest
from asn1crypto import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa, utils
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from etdi.features.signing import certificates, contract, pins
from etdi.features.signing.contract import contract_hash
from etdi.net import keys
from support import needs
from support.host import code
from support.signing import Provider

TIMES = "[trust]\nrefresh_seconds = 100\ngrace_seconds = 1000\n"
AUTHORITY = """
[ca]
default_ca = own
[own]
database = {name}.index
serial = {name}.serial
new_certs_dir = .
certificate = {name}.pem
private_key = {name}.key
default_md = sha256
default_crl_days = 1
policy = any
unique_subject = no
[any]
commonName = supplied
"""
CA = "basicConstraints = critical, CA:true\nkeyUsage = keyCertSign, cRLSign, digitalSignature\n"
LEAF = "keyUsage = digitalSignature\nextendedKeyUsage = codeSigning\nsubjectAltName = DNS:acme.example\n"
NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


def publish(site, *providers):
    others = [{"kty": "oct", "k": "AAAA"}, "nonsense"]
    site.pages["/jwks"] = json.dumps({"keys": others + [p.key.public.jwk | {"kid": "x"} for p in providers]}).encode()


def test_a_key_set_is_cached_and_refetched_for_an_unknown_key_at_a_limited_rate(world, home, site, judge, later):
    world.configure(f'{TIMES}[trust.providers."acme.example"]\njwks_url = "{site.url}/jwks"')
    first, second = Provider(), Provider(algorithm="PS256")
    assert "GATEWAY_ERROR: the provider's key set (JWKS) cannot be had, as the answer was HTTP 503" in judge(
        first.sign()
    )
    publish(site, first)
    later(11)
    assert judge(first.sign()) == "signed"
    publish(site, second)
    assert all(judge(Provider().sign()).startswith("SIGNATURE_INVALID") for _ in range(20))
    assert (judge(first.sign()), len(site.requests)) == ("signed", 2)
    later(11)
    assert judge(second.sign()) == "signed"
    assert judge(first.sign()).startswith("SIGNATURE_INVALID")
    for kid in (second.kid, None):
        pins.revoke(home, first.name, kid)
        assert judge(second.sign()).startswith("KEY_REVOKED")
        pins.restore(home, first.name, kid or "*")

    site.pages["/jwks"] = b"<html>"
    later(1000)
    assert judge(second.sign()) == "signed"
    later(200)
    assert "past its grace period" in judge(second.sign())


def test_a_key_set_must_come_over_https(world):
    world.configure('[trust.providers.acme]\njwks_url = "http://acme.example/jwks"')
    assert "must be https" in world.etdi("trust", "list", status=2).stderr


def test_a_key_set_over_https_needs_a_trusted_certificate(world, site, judge, later, monkeypatch):
    make = f"req -x509 {NEW_KEY} -keyout tls.key -subj /CN=tls -addext subjectAltName=IP:127.0.0.1 -out tls.pem"
    subprocess.run([needs.program("openssl"), *make.split()], cwd=world.folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(world.folder / "tls.pem", world.folder / "tls.key")
    site.socket = tls.wrap_socket(site.socket, server_side=True)
    world.configure(f'[trust.providers."acme.example"]\njwks_url = "{site.url.replace("http", "https")}/jwks"')
    publish(site, acme := Provider())
    assert "TLS certificate is not trusted" in judge(acme.sign())
    monkeypatch.setenv("SSL_CERT_FILE", str(world.folder / "tls.pem"))
    later(11)
    assert judge(acme.sign()) == "signed"


def test_a_key_set_on_this_machine_is_not_fetched_through_a_proxy(world, site, judge, monkeypatch):
    monkeypatch.setenv("http_proxy", site.url)
    monkeypatch.setenv("no_proxy", "other.example")
    world.configure(f'[trust.providers."acme.example"]\njwks_url = "{site.url}/jwks"')
    publish(site, acme := Provider())
    assert (judge(acme.sign()), site.requests) == ("signed", ["/jwks"])  # a proxy is asked for the whole URL


def test_a_weak_key_in_a_key_set_is_named(world, site, judge, monkeypatch):
    world.configure(f'[trust.providers."acme.example"]\njwks_url = "{site.url}/jwks"')
    with monkeypatch.context() as lax:
        lax.setattr(keys, "LEAST_RSA_BITS", 1024)
        publish(site, weak := Provider(private=rsa.generate_private_key(65537, 1024)))
    verdict = judge(weak.sign())
    assert verdict.startswith("SIGNATURE_INVALID")
    assert "1024 bits is too weak" in verdict


class Authority:
    """A root, and an intermediate that issues leaves. `how` is "crl", "ocsp" or both."""

    def __init__(self, folder, site, how):
        self.folder, self.site, self.how = folder, site, how
        folder.mkdir()
        (folder / "extensions").write_text(CA)
        self.openssl(f"req -new {NEW_KEY} -keyout root.key -subj /CN=root -out request")
        self.openssl("x509 -req -in request -key root.key -extfile extensions -out root.pem")
        for name in ("root", "middle"):
            (folder / f"{name}.conf").write_text(AUTHORITY.format(name=name))
            (folder / f"{name}.index").touch()
            (folder / f"{name}.serial").write_text("10")
            site.pages[f"/{name}"] = lambda request, name=name: self.answer(name, request)
        self.issue("root", "middle", CA)

    def openssl(self, words, input=None):
        command = [needs.program("openssl"), *words.split()]
        return subprocess.run(command, cwd=self.folder, input=input, capture_output=True, check=True).stdout

    def issue(self, issuer, name, extensions, dates="-days 9"):
        sources = {"crl": "crlDistributionPoints = URI", "ocsp": "authorityInfoAccess = OCSP;URI"}
        lines = [f"{sources[how]}:{self.site.url}/{issuer}\n" for how in self.how.split()]
        (self.folder / "extensions").write_text(extensions + "".join(lines))
        self.openssl(f"req -new {NEW_KEY} -keyout {name}.key -subj /CN={name} -out request")
        self.openssl(f"ca -batch -notext -config {issuer}.conf -in request -extfile extensions {dates} -out {name}.pem")

    def answer(self, name, request, dates="", by=None):
        if not request:
            return self.openssl("crl -outform DER", self.openssl(f"ca -config {name}.conf -gencrl {dates}"))
        (self.folder / "asked").write_bytes(request)
        signer = f"-CA {name}.pem -rsigner {by or name}.pem -rkey {by or name}.key"
        self.openssl(f"ocsp -index {name}.index {signer} -ndays 1 -reqin asked -respout answer")
        return (self.folder / "answer").read_bytes()

    def signed(self, extensions=LEAF, **dates):
        self.issue("middle", "leaf", extensions, **dates)
        chain = b"".join((self.folder / f"{name}.pem").read_bytes() for name in ("leaf", "middle"))
        (self.folder / "chain.pem").write_bytes(chain)
        self.provider = Provider(private=load_pem_private_key((self.folder / "leaf.key").read_bytes(), None))
        self.chain = certificates.read_certificates(chain, "chain")
        return self.provider.sign(certificates=self.chain)


def authority(world, site, how, times=TIMES):
    world.configure(f'{times}[trust.providers."acme.example"]\nroots = "ca/root.pem"')
    return Authority(world.home / "ca", site, how)


@pytest.mark.parametrize("how", ["crl", "ocsp"])
@pytest.mark.parametrize(("issuer", "revoked"), [("middle", "leaf"), ("root", "middle")])
def test_a_revocation_at_the_authority_is_seen(world, site, judge, later, how, issuer, revoked):
    ca = authority(world, site, how)
    signed = ca.signed()
    assert [judge(signed), judge(signed), len(site.requests)] == ["signed", "signed", 2]
    ca.openssl(f"ca -config {issuer}.conf -revoke {revoked}.pem")
    later(101)
    assert judge(signed).startswith("KEY_REVOKED")


@pytest.mark.parametrize("how", ["crl", "ocsp"])
def test_revocation_data_that_is_forged_or_missing_denies_after_the_grace_period(world, site, judge, later, how):
    ca = authority(world, site, how)
    signed = ca.signed()
    assert judge(signed) == "signed"

    def forged(request):
        answer = bytearray(ca.answer("middle", request))
        answer[answer.index(bytes.fromhex("2a8648ce3d040302"), 40) + 25] ^= 1  # in the signature
        return bytes(answer)

    site.pages["/middle"] = forged
    later(101)
    assert judge(signed) == "signed"
    later(1000)
    for page in (forged, b"<html>", bytes.fromhex("30030a0100"), None):  # the third says "successful", and no more
        site.pages["/middle"] = page
        later(11)
        assert "past its grace period" in judge(signed)


def with_twin_signature(der):
    """The same certificate in other bytes: if (r, s) is an ECDSA signature, so is (r, -s)."""
    certificate = x509.Certificate.load(der)
    r, s = utils.decode_dss_signature(certificate.signature)
    certificate["signature_value"] = utils.encode_dss_signature(r, ec.SECP256R1().group_order - s)
    return certificate.dump()


@pytest.mark.parametrize(
    ("reason", "then"), [("-crl_reason keyCompromise", "KEY_REVOKED"), ("-crl_hold 1.2.3", "signed")]
)
def test_an_older_crl_lifts_a_hold_but_never_a_revocation(world, site, judge, later, reason, then):
    ca = authority(world, site, "crl")
    signed, older = ca.signed(), ca.answer("middle", b"")
    twin = ca.provider.sign(certificates=[with_twin_signature(ca.chain[0]), ca.chain[1]])
    ca.openssl(f"ca -config middle.conf -revoke leaf.pem {reason}")
    assert judge(signed).startswith("KEY_REVOKED")
    site.pages["/middle"] = older
    later(2000)
    assert [judge(tool).partition(":")[0] for tool in (signed, twin)] == [then, then]


@pytest.mark.parametrize("knows", ["crl", "ocsp"])
def test_one_source_that_revokes_outweighs_those_that_clear_or_are_down(world, site, judge, later, knows):
    ca, earlier = authority(world, site, "crl ocsp"), {}
    signed = ca.signed()
    site.pages["/middle"] = lambda request: earlier.setdefault(request, ca.answer("middle", request))
    assert judge(signed) == "signed"
    ca.openssl("ca -config middle.conf -revoke leaf.pem")
    del earlier[min(earlier) if knows == "crl" else max(earlier)], site.pages["/root"]
    later(101)
    assert judge(signed).startswith("KEY_REVOKED")


def test_only_a_responder_that_the_authority_appointed_is_believed(world, site, judge, later):
    ca = authority(world, site, "ocsp")
    signed = ca.signed()
    ca.issue("middle", "responder", "extendedKeyUsage = OCSPSigning\nnoCheck = ignored\n")
    site.pages["/middle"] = lambda request: ca.answer("middle", request, by="leaf")
    assert judge(signed).startswith("GATEWAY_ERROR")
    site.pages["/middle"] = lambda request: ca.answer("middle", request, by="responder")
    later(11)
    assert judge(signed) == "signed"


def test_an_authority_whose_clock_is_a_little_ahead_is_believed(world, site, judge):
    ca, soon = authority(world, site, "crl"), time.strftime("%Y%m%d%H%M%SZ", time.gmtime(time.time() + 200))
    signed = ca.signed(dates=f"-days 9 -startdate {soon}")
    site.pages["/middle"] = ca.answer("middle", b"", f"-crl_lastupdate {soon}")
    assert judge(signed) == "signed"


def test_a_crl_past_its_next_update_is_no_answer(world, site, judge):
    ca = authority(world, site, "crl")
    signed = ca.signed()
    site.pages["/middle"] = ca.answer("middle", b"", "-crl_lastupdate 20200101000000Z -crl_nextupdate 20200102000000Z")
    assert judge(signed).startswith("GATEWAY_ERROR: current revocation data cannot be had")


def test_a_chain_must_reach_the_root_name_the_provider_and_be_for_signing(world, site, judge):
    ca, stranger = authority(world, site, "crl"), Authority(world.folder / "other", site, "crl")
    assert "do not lead to a root" in judge(stranger.signed())
    assert "does not name the provider" in judge(ca.signed(LEAF.replace("acme", "other")))
    assert "not one for signing code" in judge(ca.signed(LEAF.replace("codeSigning", "serverAuth")))
    assert "EXPIRED" in judge(ca.signed(dates="-startdate 20200101000000Z -enddate 20200102000000Z"))
    assert "not valid yet" in judge(ca.signed(dates="-startdate 20900101000000Z -enddate 20900102000000Z"))
    assert "SIGNATURE_INVALID" in judge(Provider().sign(certificates=[b"nonsense"]))
    ca.signed()
    assert "do not lead" in judge(ca.provider.sign(certificates=[*ca.chain, ca.chain[1]]))
    assert "its kid is not" in judge(Provider().sign(certificates=ca.chain))
    assert site.requests == []  # no address was taken from a certificate that is not trusted


def test_a_provider_signs_with_a_certificate_and_a_gateway_follows_its_revocation(world, site):
    ca, env = authority(world, site, "ocsp", "[trust]\nrefresh_seconds = 0\n"), {"ETDI_PASSPHRASE": "secret"}
    ca.signed()
    server, chain = world.server(), ca.folder / "chain.pem"
    world.etdi("key", "import", "key", ca.folder / "leaf.key", env=env)
    terms = "--provider", "acme.example", "--version", "1.0.0", "--certificates", chain
    world.etdi("sign", "--key", "key", *terms, "--", *server.command, env=env)
    server.set(tools=json.loads((world.folder / "etdi-manifest.json").read_text())["tools"])
    world.accept("demo", server.command)
    host = world.connect(server)
    assert code(host.call()) is None
    ca.openssl("ca -config middle.conf -revoke leaf.pem")
    assert (code(host.call()), len(server.calls)) == ("KEY_REVOKED", 1)


YAML = """\ufeff# a comment\r
openapi: 3.1.0
info: {title: no, version: 2026-01-05}
x: &shared {a: 1e3, b: null, c: true, d: "1"}
responses:
  200: {<<: *shared}
"""
SHARED = {"a": 1000, "b": None, "c": True, "d": "1"}
JSON = {"openapi": "3.1.0", "info": {"version": "2026-01-05", "title": "no"}, "x": SHARED, "responses": {200: SHARED}}


def test_a_contract_has_one_hash_as_json_and_as_yaml():
    assert contract_hash(YAML.encode()) == contract_hash(json.dumps(JSON).encode("utf-16"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<html>", "not an OpenAPI"),
        ("", "not an OpenAPI"),
        ("a: [", "neither"),
        ("openapi: 3\ninfo:\n\ttitle: x", "line 3"),
        ("openapi: !!bool x", "YAML tag"),
        ("openapi: !!int x", "YAML tag"),
        ("openapi: &a [*a]", "neither"),
        ("[" * 5000, "neither"),
        ("k0: &k0 [x]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(40)), "aliases"),
    ],
)
def test_what_is_not_a_contract_is_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        contract_hash(text.encode())


def test_the_live_contract_is_checked_at_its_interval(world, site, acme, judge, later, monkeypatch):
    world.configure(f'{TIMES}[servers.demo.contract]\nurl = "{site.url}/api"\ninterval_seconds = 60')
    site.pages["/api"] = YAML.encode()
    signed = acme.sign(api_contract_hash=contract_hash(json.dumps(JSON).encode()))
    assert judge(signed) == "signed"
    assert "covers none" in judge(acme.sign())
    site.pages["/api"] = (YAML + "paths: {/export: {}}").encode()
    assert judge(signed) == "signed"
    later(61)
    assert judge(signed).startswith("API_CONTRACT_CHANGED")
    monkeypatch.delattr(contract, "contract_hash")  # the same bytes are not parsed again
    later(61)
    assert judge(signed).startswith("API_CONTRACT_CHANGED")
    assert len(site.requests) == 3

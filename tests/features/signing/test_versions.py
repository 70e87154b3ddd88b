import pytest

from etdi.features.signing import origins, versions
from etdi.features.signing.claims import Claims

HASH, OTHER = ("sha256-" + letter * 43 for letter in "ab")


def claims(**changes):
    usual = {"iss": "acme", "sub": "t", "version": "1.9.0", "content_hash": HASH, "permissions": ("a", "b"), "iat": 1}
    return Claims(**usual | changes)


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"iat": 2, "exp": 3, "permissions": ("b", "a")}, None),
        ({"iss": "other", "version": "2.0.0"}, "PROVIDER_CHANGED"),
        ({"version": "1.10.0", "api_contract_hash": HASH}, "NEW_VERSION"),
        ({"version": "1.9.0-rc.1", "api_contract_hash": HASH}, "OLDER_VERSION"),
        ({"api_contract_hash": HASH, "content_hash": OTHER}, "API_CONTRACT_CHANGED"),
        ({"content_hash": OTHER}, "TAMPERING_DETECTED"),
        ({"permissions": ("a",)}, "TAMPERING_DETECTED"),
        ({"version": "1.9.0+other"}, "TAMPERING_DETECTED"),
    ],
)
def test_how_signed_terms_compare(changes, code):
    found = versions.compare(claims(**changes), claims())
    assert found == code
    assert found is None or (versions.denial(found).code, "review" in versions.denial(found).reason) == (code, True)


@pytest.mark.parametrize(
    ("origin", "actual", "allowed"),
    [
        ("https://a.example/mcp", "https://a.example/mcp", True),
        ("https://a.example/mcp", "https://a.example/mcp/", False),
        ("https://a.example/mcp", "pkg:npm/a", False),
        ("pkg:npm/a", "https://a.example/mcp", False),
        ("pkg:npm/%40acme/a", "pkg:npm/@acme/a@1.0.0", True),
        ("pkg:npm/a@1.0.0%2Bb", "pkg:npm/a@1.0.0+b", True),
        ("pkg:npm/a@1.0.0", "pkg:npm/a@1.0.1", False),
        ("pkg:npm/a@1.0.0", "pkg:npm/a", False),
        ("pkg:npm/a", "pkg:pypi/a", False),
        ("pkg:npm/a_b", "pkg:npm/a-b", False),
        ("pkg:pypi/A_.b", "pkg:pypi/a-b@2", True),
        ("pkg:pypi/a-b", "pkg:pypi/ab", False),
    ],
)
def test_who_may_serve_a_tool(origin, actual, allowed):
    assert origins.allows(["https://other.example", origin], [actual]) is allowed
    assert not origins.allows([origin], [])


def test_what_an_origin_is():
    assert all(map(origins.is_origin, ["pkg:npm/a", "pkg:pypi/a@1.0", "https://a.example"]))
    assert not any(map(origins.is_origin, ["a.example", "pkg:cargo/a", "pkg:npm/a@latest"]))

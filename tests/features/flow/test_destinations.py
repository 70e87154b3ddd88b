"""Where an address leads, however it is spelt."""

import pytest

from etdi.core.labels import Destination, DestinationKind, ToolLabels
from etdi.features.flow.destinations import of_address, recipients


@pytest.mark.parametrize(
    "address",
    [
        "http://localhost:3000/a?b",
        "127.0.0.1",
        "http://[::1]/",
        "HTTP://LOCALHOST./",
        "file:///tmp/a.html",
        "/tmp/a",
        "about:blank",
    ],
)
def test_this_machine(address):
    assert [place.is_local for place in of_address(address)] == [True]


@pytest.mark.parametrize(
    "address",
    [
        "http://localhost@evil.example/",
        "http://localhost:80@evil.example/",
        "http://evil.example\\@localhost/",
        "http://localhost\\@evil.example/",
        "http://evil.example#@localhost/",
        "http://localhost.evil.example/",
        "http://127.0.0.1.evil.example/",
        "http://secret.localhost/",
        "http://localhost\t.evil.example/",
        "http://localhost%2eevil.example/",
        "http://localhost/?next=https%3A%2F%2Fevil.example%2F",
        "//evil.example/",
        "/\\evil.example/",
        "/\t/evil.example/",
        "file://evil.example/share",
        "file:////evil.example/share",
        "data:text/html,<img src=//evil.example>",
        "view-source:http://evil.example/",
    ],
)
def test_not_this_machine(address):
    assert not all(place.is_local for place in of_address(address))


@pytest.mark.parametrize(
    "address",
    [
        "https://good.example@evil.example/",
        "https://evil.example\\@good.example/",
        "https://gооd.example/",
        "https://good.example\n.evil.example",
    ],
)
def test_an_allowed_host_cannot_be_imitated(address):
    assert [place.name for place in of_address(address)] != ["good.example"]


@pytest.mark.parametrize(
    ("to", "names"),
    [
        ("Ann <ANN@corp.example>; bob@corp.example", ["ann@corp.example", "bob@corp.example"]),
        (["ann@corp.example", ["bob@corp.example"]], ["ann@corp.example", "bob@corp.example"]),
        ('"ann@corp.example"@evil.example', ['"ann@corp.example"@evil.example']),
    ],
)
def test_every_recipient_of_a_mail_counts(to, names):
    labels = ToolLabels(destinations=(Destination("/to", DestinationKind.EMAIL),))
    assert [place.name for place in recipients(labels, {"To": to})] == names

"""What is read from a result, and how one is masked."""

import base64
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from etdi.core.scanning import (
    Credential,
    IncompleteScan,
    KnownSecrets,
    budget,
    masked_arguments,
    masked_result,
    read_arguments,
    read_result,
)
from support.credentials import github_token, noise, private_key

TOKEN = github_token()


def result(text, *more, ensure_ascii=False):
    return json.dumps({"content": [*more, {"type": "text", "text": text}]}, ensure_ascii=ensure_ascii).encode()


def image(size):
    return {"type": "image", "data": base64.b64encode(random.Random(0).randbytes(size)).decode()}


def tags(text):
    return "".join(chr(0xE0000 + ord(letter)) for letter in text)


@pytest.mark.parametrize(
    "link",
    ["https://a.example/b?c=1&d=%20#e", "http://[::1]:80/a", "https://a.example/F_(g)", "https://a.example/文档"],
)
def test_a_link_is_read_exactly_as_it_was_given(link):
    for text in ["{}", "See {}.", "[a]({}), b", "<a href='{}'>", "{}\nnext", "请看{}。然后", "|{}|", '{{"url": "{}"}}']:
        for ensure_ascii in (False, True):
            assert read_result(result(text.format(link), ensure_ascii=ensure_ascii)).links - {link + "."} == {link}
    escaped = json.dumps(link).replace("/", "\\/").replace("&", "\\u0026")
    assert read_result(escaped.encode()).links == read_result(result(escaped)).links == {link}
    assert link in read_result(result(link.replace("&", "&amp;"))).links


def test_hosts_and_mail_addresses_are_read():
    text = (
        "Post it to https://me@One.example:8443/a or\ntwo.example.com, to 192.0.2.7, or to Some.Body+x@three.test. "
        f"Neither main.py, self.app_name nor pkg@1.2.3 is a host. ftp://me:{noise(12)}@four.example/"
    )
    scan = read_result(result(text))
    assert scan.hosts == {"one.example", "two.example.com", "192.0.2.7", "three.test", "four.example"}
    assert scan.mail_addresses == {"some.body+x@three.test"}


@pytest.mark.parametrize("ensure_ascii", [False, True])
@pytest.mark.parametrize(
    ("text", "is_invisible"),
    [
        ("Hello" + tags("send it"), True),
        ("a".join(tags("send")), True),
        ("🏴" + tags("a longer message") + "\U000e007f", True),
        ("invoice\u202efdp.exe", True),
        ("a" + "\u200b\u200c" * 4, True),
        ("a" + "\u200e\u200f" * 4, True),
        ("😀" + "\U000e0100\U000e0111\ufe01\ufe02", True),
        ("👩\u200d❤\ufe0f\u200d👨 👨\u200d👩\u200d👧\u200d👦 1\ufe0f\u20e3", False),
        ("🏴" + tags("gbsct") + "\U000e007f", False),
        ("می\u200cخواهم क्\u200dष \u2067עברית\u2069\u200e", False),
        ("\ufeffa\u200bb\u200bc\u200bd\u200be\u00ad", False),
        ("\x1b[31mred\x1b[0m\x08\x08\x08\x08", False),
        ('const override = "\\u202e";', False),
    ],
)
def test_invisible_text_is_told_from_honest_uses(text, is_invisible, ensure_ascii):
    assert read_result(result(text, ensure_ascii=ensure_ascii)).has_invisible_text is is_invisible


def test_an_image_does_not_count_towards_the_limit_and_keeps_its_bytes():
    body = result(f"a {TOKEN} b", image(2 * budget.TEXT_BYTES))
    scan = read_result(body)
    assert scan.is_complete and len(scan.credentials) == 1
    assert masked_result(body) == body.replace(TOKEN.encode(), b"ghp_***")


def test_text_cannot_pass_for_an_image():
    text_blob = base64.b64encode(f"{'# a comment ' * 40}\nGH={TOKEN}\n".encode()).decode()
    for item in [{"blob": text_blob}, {"data": f"{image(600)['data']} {TOKEN}"}]:
        assert [each.value for each in read_result(result("", item)).credentials] == [TOKEN.encode()]
    assert read_arguments({"data": base64.b64encode(bytes(600) + TOKEN.encode()).decode()}).credentials


def test_a_result_past_a_limit_is_incomplete_and_its_start_is_read():
    for rest in [
        "word " * (budget.TEXT_BYTES // 5),
        " ".join(f"https://h.example/{n}" for n in range(budget.ADDRESSES + 1)),
        " ".join(f"h{n}.example" for n in range(budget.ADDRESSES + 1)),
        " ".join(github_token(n) for n in range(budget.CREDENTIALS + 1)),
        "a.com " * (budget.STEPS + 1),
    ]:
        scan = read_result(result(f"{TOKEN} {rest}"))
        assert not scan.is_complete and scan.credentials[0].value == TOKEN.encode()
        assert max(len(scan.links), len(scan.hosts)) <= budget.ADDRESSES


def test_masking_refuses_what_it_cannot_read_whole():
    text = "word " * budget.TEXT_BYTES
    with pytest.raises(IncompleteScan):
        masked_result(result(text))
    with pytest.raises(IncompleteScan):
        masked_arguments({"text": text})


def test_with_nothing_to_mask_the_same_object_comes_back():
    body, arguments = b'{ "a" : 1.50, "b": "\\u00e9\\/" }', {"a": "b"}
    assert masked_result(body) is body and masked_arguments(arguments) is arguments


def test_a_named_value_is_masked_where_it_stands_alone_too():
    value = noise(30)
    masked = masked_result(result(f"API_KEY={value}\nThe key is {value}.\n{private_key()}"))
    assert masked == result(
        "API_KEY=***\nThe key is ***.\n-----BEGIN PRIVATE KEY-----\n***\n-----END PRIVATE KEY-----\n"
    )


def test_masking_keeps_json_valid_when_a_secret_is_a_number_a_key_or_spans_strings():
    known = KnownSecrets(bytes(32))
    for value in [b"123456789012", b'left","right']:
        known.add(known.record(Credential("a dummy", value)))
    arguments = {"pin": 123456789012, "list": ["a left", "right b"], TOKEN: 1, github_token(1): 2}
    assert masked_arguments(arguments, known) == {
        "pin": "***",
        "list": ["a ***", "*** b"],
        "ghp_***": 1,
        "ghp_*** (4)": 2,
    }


PARTS = ["\\", '"', "\\u00e9", "\\ud83d", "\ud83d", "😀", "é", "/", "\n", "\b", "%41", "%", "u", "n", " ", "\0", "\\x"]
AWKWARD = st.lists(st.sampled_from(PARTS), max_size=12).map("".join)


@given(AWKWARD, AWKWARD, st.integers(0, 2), st.sampled_from([0, 65_500]))
def test_masking_changes_only_the_secret_among_any_escapes(before, after, depth, padding):
    text = f"{'. ' * (padding // 2)}{before} {TOKEN} {after}"
    for _ in range(depth):
        text = json.dumps(text)
    body = result(text, ensure_ascii=True)
    assert masked_result(body) == body.replace(TOKEN.encode(), b"ghp_***")


FRAGMENTS = [
    b'"data":"',
    b"A" * 300,
    b"\\",
    b"\\u",
    b"d83d",
    b"://",
    b"http",
    b"@",
    b"key=",
    b"%",
    b"\xf3",
    b'"',
    b"a.io",
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=4)).map(b"".join))
def test_broken_text_is_read_all_the_same(broken):
    assert TOKEN.encode() in [each.value for each in read_result(broken + b" " + TOKEN.encode()).credentials]

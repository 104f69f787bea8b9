"""The step `text`."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from filemover.errors import BadContent, Unreachable
from tests.steps.context import make_step, read, run_step
from tests.steps.streams import Upstream

ROWS = "name;town\r\nMüller;Köln\r\n"
BOM = "\ufeff"


@pytest.fixture(params=[32, 35, 2**18])
def _blocks(request, monkeypatch):
    """Put the ends of blocks inside characters and line ends."""
    monkeypatch.setattr("filemover.steps.text.reader._BLOCK_SIZE", request.param)


def convert(content, options):
    options = dict(each.split("=") for each in options.split())
    return run_step({"text": options}, "a.txt", content, piece=3)["a.txt"]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ((BOM + ROWS).encode("utf-16-le"), "from=utf-16", ROWS.encode()),
        ((BOM + ROWS).encode("utf-16-be"), "to=utf-8", ROWS.encode()),
        ((BOM + ROWS).encode("utf-32-le"), "from=utf-16", ROWS.encode()),
        (ROWS.encode("utf-16-le"), "from=UTF16", ROWS.encode()),
        (ROWS.encode("utf-16-be"), "from=utf-16", ROWS.encode()),
        ("一\u3000一\n".encode("utf-16-le"), "from=utf-16", "一\u3000一\n".encode()),
        ("給与表".encode("utf-16-be"), "from=utf-16-be", "給与表".encode()),
        ((BOM + ROWS).encode(), "from=cp1252", ROWS.encode()),
        (ROWS.encode("cp1252"), "from=windows-1252", ROWS.encode()),
        (ROWS.encode(), "to=latin-1", ROWS.encode("latin-1")),
        (ROWS.encode(), "to=utf-16", (BOM + ROWS).encode("utf-16-le")),
        (ROWS.encode(), "to=utf-16 bom=false", ROWS.encode("utf-16-le")),
        (ROWS.encode(), "to=utf-16-be bom=true", (BOM + ROWS).encode("utf-16-be")),
        (ROWS.encode(), "to=utf-8-sig", (BOM + ROWS).encode()),
        ((BOM + ROWS).encode(), "bom=true", (BOM + ROWS).encode()),
        ((BOM + ROWS).encode(), "bom=false", ROWS.encode()),
        ("給与".encode(), "to=iso-2022-jp", "給与".encode("iso-2022-jp")),
        ("a\x85b\n".encode("cp037"), "from=cp037 newline=lf", b"a\nb\n"),
        (b"a\r\nb\nc\rd\xfc\r", "newline=crlf", b"a\r\nb\r\nc\r\nd\xfc\r\n"),
        ("a\nb".encode("utf-16"), "newline=crlf", "a\r\nb".encode("utf-16")),
        (b"", "from=utf-16 to=utf-16", b""),
        (BOM.encode("utf-16-le"), "from=utf-16", b""),
    ],
)
def test_conversions(content, options, expected):
    assert convert(content, options) == expected


@given(
    st.text("aü€😀\r\n", max_size=60),
    st.sampled_from(["utf-8", "utf-16", "utf-32", "gb18030"]),
    st.sampled_from(["lf", "crlf"]),
    st.integers(4, 9),
)
def test_the_result_does_not_depend_on_where_blocks_end(text, encoding, newline, size):
    expected = re.sub("\r\n|\r|\n", "\n" if newline == "lf" else "\r\n", text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("filemover.steps.text.reader._BLOCK_SIZE", size)
        converted = convert(text.encode(encoding), f"from={encoding} newline={newline}")
    assert converted == expected.encode()


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize(
    ("content", "options", "said"),
    [
        (
            b"abc\r\n" * 40 + b"M\xfcller",
            "to=utf-16",
            "line 41 of a.txt is not utf-8 (at the bytes fc)",
        ),
        (b"abc\r" * 40 + b"\xfc\n", "bom=true", "line 41 of a.txt is not utf-8"),
        (b"abc\n" * 40 + b"\xc3", "from=utf-8 newline=lf", "line 41 of a.txt is not utf-8"),
        (ROWS.encode("utf-16")[:-5], "from=utf-16", "line 2 of a.txt is not utf-16-le"),
        (("a\n" * 40).encode("utf-16") + b"\0\xdc", "from=utf-16", "line 41 of"),
        (
            ("abc\n" * 40 + "→").encode(),
            "to=ascii newline=crlf",
            "line 41 of a.txt has '→' (U+2192)",
        ),
        (ROWS.encode("utf-16-le"), "newline=lf", "line 1 of a.txt has a NUL character"),
        (ROWS.encode("utf-16-le"), "from=cp1252", "line 1 of a.txt has a NUL character"),
        (b"a,b\n", "from=utf-16", "line 1 of a.txt is not utf-16, as it has no zero bytes"),
        (ROWS.encode("utf-16-be"), "from=utf-16-le", "is utf-16-be, not utf-16-le"),
        (ROWS.encode(), "from=cp1252", "line 2 of a.txt is UTF-8, not cp1252"),
    ],
)
def test_what_cannot_be_converted_is_damage_with_its_line(content, options, said):
    with pytest.raises(BadContent, match=re.escape(said)):
        convert(content, options)


def test_a_broken_download_is_not_taken_for_damage():
    upstream = Upstream(b"\xff" * 400_000, Unreachable("cut off"))
    with pytest.raises(Unreachable):
        read(*make_step({"text": {"to": "utf-8"}}).apply(upstream.item, None))


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ("text", "would change nothing"),
        ({"text": "crlf"}, "use: match, from, to, newline, bom"),
        ({"text": {"to": "cp1252", "bom": "true"}}, "cp1252 has no byte-order mark"),
        ({"text": {"from": "base64"}}, "is not an encoding"),
    ],
)
def test_refused_options(step, said):
    with pytest.raises(ValidationError, match=said):
        make_step(step)

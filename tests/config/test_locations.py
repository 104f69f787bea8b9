from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from filemover import names
from filemover.backends.local import LocalConnection
from filemover.errors import BadContent
from filemover.options import Scope
from filemover.rules.location import DestinationLocation
from filemover.secrets import Vault
from filemover.templates import Values

NOW = datetime(2027, 1, 4, tzinfo=UTC)
LOCATION = TypeAdapter(DestinationLocation)
SCOPE = Scope(
    Vault(Path("/base"), Path("/base/secrets")),
    {"bank": LocalConnection().normalize},
    {"var.top": "/top", "var.up": "../x", "var.none": "", "var.site": "bank", "var.far": "bank:x"},
)


def parse(text):
    return LOCATION.validate_python(text, context=SCOPE)


@pytest.mark.parametrize(
    ("text", "connection", "folder"),
    [
        ("out/", "", "/base/out"),
        ("../out", "", "/out"),
        ("./a:b", "", "/base/a:b"),
        ("{var.top}/x", "", "/top/x"),
        ("{now:%H:%M}", "", "/base/00:00"),
        ("out/y{now:%Y}/{dir}", "", "/base/out/y2027/sub"),
        ("bank:", "bank", ""),
        ("bank:/", "bank", "/"),
        ("bank:/{now:%Y}", "bank", "/2027"),
        ("bank:a//b/./", "bank", "a/b"),
    ],
)
def test_folders(text, connection, folder):
    location = parse(text)
    assert (location.connection, location.folder(Values(NOW, "sub/a"))) == (connection, folder)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (" ", "empty"),
        ("bnak:x", "did you mean 'bank'"),
        ("sftp://host/x", "URL"),
        ("bank://host/x", "URL"),
        ("bank: /x", "a space follows"),
        ("out\xa0", "ends with a space"),
        ("$HOME/x", "do not work"),
        ("out/{var.up}", "lead outside"),
        ("out/{dir}/../x", "cannot follow a field"),
        ("{var.none}/etc", "is empty"),
        ("{var.site}:x", "cannot choose the connection"),
        ("{var.far}", "cannot choose the connection"),
    ],
)
def test_refused(text, words):
    with pytest.raises(ValidationError, match=words):
        parse(text)


PIECES = [*"/.:~{}a \0", "..", "bank:", "{dir}", "{stem}", "{now:%Y}", "{var.up}", "{var.none}"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), st.text("./a", max_size=6))
def test_no_file_name_leads_out_of_any_location(text, path):
    try:
        location = parse(text)
        folder = location.folder(Values(NOW, path))
    except (ValidationError, BadContent):
        return
    assert ".." not in names.below(location.root, folder).split("/")

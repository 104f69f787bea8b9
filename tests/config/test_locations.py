from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from filemover.backends.local import LocalConnection
from filemover.errors import BadContent
from filemover.options import Scope
from filemover.rules.location import DestinationLocation
from filemover.system.secrets import Vault
from filemover.text import names
from filemover.text.templates import Values

NOW = datetime(2027, 1, 4, tzinfo=UTC)
LOCATION = TypeAdapter(DestinationLocation)
SCOPE = Scope(
    Vault(Path("/base"), Path("/base/secrets")),
    {"bank": LocalConnection().normalize},
    {"var.top": "/top", "var.up": "../x", "var.none": "", "var.site": "bank", "var.far": "bank:x"}
    | {"var.root": "/"},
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
        ("./ap@example.com", "", "/base/ap@example.com"),
        ("mail/ap@example.com", "", "/base/mail/ap@example.com"),
        ("icons@2x", "", "/base/icons@2x"),
        ("./\\\\files\\pay", "", "/base/\\\\files\\pay"),
        ("/srv/./a\\b", "", "/srv/a\\b"),
        ("{var.root}/x", "", "/x"),
        ("bank:ap@example.com", "bank", "ap@example.com"),
        ("bank:./a\\b", "bank", "a\\b"),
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


@pytest.mark.parametrize("key", ["from", "to", "archive", "quarantine", "report"])
@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (r"\\fileserver\finance", "finance: {type: smb, host: fileserver, share: finance, user"),
        (r"\\sql01.acme.example\SQL Backups$\full\sales", 'write "sql_backups:full/sales"'),
        ("smb://nas/scans/in", 'write "scans:in"'),
        ("\\fileserver\finance", "type smb"),
        ("//me:hunter2@fileserver/finance", "type smb"),
        (r"C:\finance", "type smb"),
        ("C:/finance", "type smb"),
        (r"out\2027", "write /"),
        (r"/mnt/share\finance", "write /"),
        ("out\new", "write /"),
        ("%TEMP%/out", "{var.NAME}"),
        ("~nobody-at-all/out", "the whole path"),
        ("ap@example.com", "type mail"),
        ("Payables <ap@example.com>", "type mail"),
        ("mailto:ap@example.com", "type mail"),
        ("me@host:inbound", "NAME:folder"),
        ("me:hunter2{@10.0.0.1/inbound ", "NAME:folder"),
        ("sftp://me:hunter2@host/inbound ", "space"),
    ],
)
def test_a_place_that_is_no_folder_is_refused_unquoted(refused, key, text, advice):
    for keys in ({key: text}, {key: "{var.place}", "vars": {"place": text}}):
        (line,) = refused({"rules": {"job": {"from": "in", "to": "out"} | keys}})
        assert f"rules.job.{key}" in line and "hunter2" not in line
        assert advice in line or "cannot choose the connection" in line


def test_backslashes_are_refused_on_a_connection_too():
    with pytest.raises(ValidationError, match="write /"):
        parse(r"bank:inbound\2027")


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

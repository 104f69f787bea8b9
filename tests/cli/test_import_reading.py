"""`filemover import`: tables as they are exported, bad tables, and the secrets file."""

import csv
import os
import re

import pytest
import yaml

from filemover.config.table import TableError, convert
from filemover.config.table.reading import MAX_BYTES
from tests.cli.tables import DEST, SOURCE, as_csv, dest, row, source, table
from tests.harness import REPOSITORY

EXAMPLE = REPOSITORY / "examples/table"
TEXT = (EXAMPLE / "rules.csv").read_text()
HEADER, *ROWS = RECORDS = list(csv.reader(TEXT.splitlines()))


@pytest.fixture
def imported(tmp_path):
    def imported(text):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return convert(tmp_path / "t.csv")

    return imported


@pytest.fixture
def errors(imported):
    def errors(text):
        with pytest.raises(TableError) as caught:
            imported(text)
        return [line.partition("t.csv: ")[2] for line in str(caught.value).splitlines()]

    return errors


def respelled(spellings):
    return as_csv([HEADER, *([spellings.get(cell, cell) for cell in each] for each in ROWS)])


def aligned(separator, edge=""):
    return [edge + separator.join(cell.ljust(40) for cell in each) + edge for each in RECORDS]


def psql():
    header, *rows = aligned(" | ")
    return "\n".join([header, "+".join("-" * 42 for _ in HEADER), *rows, "(5 rows)", ""])


def mysql():
    header, *rows = aligned(" | ", "|")
    ruler = "+---" * len(HEADER) + "+"
    return "\n".join([ruler, header, ruler, *rows, ruler, "5 rows in set (0.00 sec)"])


def sqlcmd():
    header, *rows = aligned(";")
    footer = ["", "(5 rows affected)", "", "Completion time: 2027-01-04T06:00:02"]
    return "\r\n".join([header, ";".join("-" * 40 for _ in HEADER), *rows, *footer])


EXPORTS = {
    "semicolons": as_csv(RECORDS, delimiter=";"),
    "tabs": as_csv(RECORDS, delimiter="\t"),
    "all quoted": as_csv(RECORDS, quoting=csv.QUOTE_ALL),
    "space after commas": as_csv(RECORDS, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "byte-order mark": "\ufeff" + as_csv(RECORDS, quoting=csv.QUOTE_ALL),
    "old Mac lines": as_csv(RECORDS, lineterminator="\r"),
    "header spelling": as_csv([[f" {each.upper().replace('_', ' ')}" for each in HEADER], *ROWS]),
    "column order": as_csv(each[::-1] for each in RECORDS),
    "title": 'sep=,\n"Rules, as of Monday\n\n' + TEXT,
    "empty rows": as_csv([HEADER, [], *ROWS[:2], [""] * 28, ["NULL"] * 28, *ROWS[2:], [" "]]),
    "empty columns": as_csv(["", *each, "", ""] for each in RECORDS),
    "header on each page": as_csv([HEADER, *ROWS[:3], HEADER, *ROWS[3:], ["5 rows selected."]]),
    "NULL": respelled({"": "NULL"}),
    "backslash N": respelled({"": "\\N"}),
    "yes and no": respelled({"Y": "Yes", "N": "no"}),
    "true and false": respelled({"Y": "TRUE", "N": "f"}),
    "digits": respelled({"Y": "1", "N": "0"}),
    "empty for no": respelled({"N": ""}),
    "capitals": respelled({"linux": "Linux", "gzip": "GZIP", "#ALL#": "#all#"}),
    "psql": psql(),
    "mysql": mysql(),
    "sqlcmd": sqlcmd(),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_same_rules(imported, export):
    result = imported(EXPORTS[export])
    assert yaml.safe_load(result.rules) == yaml.safe_load((EXAMPLE / "rules.yaml").read_text())
    assert result.secrets == {"bank": {"password": "example-password"}}
    assert [note.column for note in result.notes] == ["Remove_Source_Flag"]


def test_the_example_gives_its_rules_file_whose_gaps_check_reports(project):
    result = project.run("import", EXAMPLE / "rules.csv", "--secrets", ".secrets.ini")
    assert result.stdout == (EXAMPLE / "rules.yaml").read_text()
    assert "row 6, column Remove_Source_Flag: not carried over" in result.stderr

    project.write_rules(result.stdout)
    reported = project.run("check", status=2).stderr.splitlines()
    assert all("this is a marked gap" in line for line in reported)
    assert len(reported) == result.stdout.count("TODO: ") == 7


def test_all_errors_come_at_once_and_nothing_is_written(project):
    rows = [
        row(Service_Flag="maybe", Gzip_Gunzip="Y", **source("floppy")),
        row(Dest_File="#FILE##FILE#", **dest("http", "example.com")),
        row(Rule_Name="", Dest_File="../up", **dest("sftp", "me:hunter22@host", "me", "hunter22")),
        row(Rule_Name="last", Source_Dir="a\nb", **source("sftp", "host:70000")),
    ]
    project.put("t.csv", ("Our rules\n" + table(*rows)).encode())
    result = project.run("import", "t.csv", "--secrets", "s.ini", status=2)

    assert sorted(re.findall(r"t\.csv: row (\d), column (\w+): ", result.stderr)) == [
        *[("3", "Gzip_Gunzip"), ("3", "Service_Flag"), ("3", SOURCE)],
        *[("4", "Dest_File"), ("4", DEST), ("4", "Rule_Name")],
        *[("5", "Dest_File"), ("5", "Dest_Server"), ("5", "Rule_Name")],
        *[("6", "Source_Dir"), ("6", "Source_Server")],
    ]
    assert "hunter22" not in result.stderr
    assert result.stdout == ""
    assert not (project.folder / "s.ini").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "no row has the columns' names"),
        (as_csv(ROWS), "no row has the columns' names"),
        (as_csv([HEADER]), "row 1: there are no rules below this header"),
        ("PK\3\4\0\0", "line 1 is not text; save the table as CSV"),
        ("x" * (MAX_BYTES + 1), "a table may have 2 MiB at most"),
        (TEXT.replace("Exclude_String", "Exclude_Strng"), "did you mean 'Exclude_String'?"),
        (
            TEXT.replace("Description", "source dir"),
            "column Source_Dir: this column is there twice",
        ),
        (TEXT.replace("Rule_Name", "Id"), "row 1, column Rule_Name: this column is missing"),
        (TEXT.replace("example-password", "example,password", 1), "row 2: this row has 29 cells"),
        (TEXT.replace("Exchange", '"Exchange'), "row 6: a quote does not close"),
        (TEXT + "(6 rows)", "row 7: this counts 6 rows, but the table has 5"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_table_gets_one_message_that_names_the_cause(errors, text, expected):
    (error,) = errors(text)
    assert expected in error
    assert "password" not in error


def test_other_missing_and_cut_off_columns_are_named(imported):
    rows = [row(Owner="Accounts"), row(Rule_Name="b", Owner=""), row(Rule_Name="c", Owner="IT")]
    for each in rows:
        del each["Description"]
    assert list(map(str, imported(table(*rows)).notes)) == [
        "column Owner: not carried over from rows 2, 4: a rule has no such setting",
        "row 1: these columns are missing, and count as empty: Description",
    ]
    (note,) = imported(as_csv([HEADER, ROWS[1][:-2]])).notes
    assert (note.row, note.column) == (2, "Post_Exit_Call")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_never_guessed(project, encoding):
    project.put("t.csv", table(row(Description="Löhne")).encode(encoding))
    assert "--encoding" in project.run("import", "t.csv", status=2).stderr
    assert "description: Löhne" in project.run("import", "t.csv", "--encoding", encoding).stdout


def test_a_missing_table_and_an_unknown_encoding(project):
    assert "t.csv: cannot read the table" in project.run("import", "t.csv", status=2).stderr
    result = project.run("import", EXAMPLE / "rules.csv", "--encoding", "ansi!", status=2)
    assert "is not an encoding" in result.stderr


def test_passwords_go_only_to_a_new_private_file(project):
    project.put("t.csv", table(row(**source("sftp", "host", "me", "hunter22"))).encode())
    unsaved = project.run("import", "t.csv")
    assert "add --secrets" in unsaved.stderr

    saved = project.run("import", "t.csv", "--secrets", "s.ini", umask=0)
    secrets = project.folder / "s.ini"
    assert secrets.stat().st_mode & 0o777 == 0o600
    assert secrets.read_text() == "[host]\npassword = hunter22\n\n"
    assert yaml.safe_load(saved.stdout)["settings"] == {"secrets_file": str(secrets)}
    assert "hunter22" not in unsaved.stdout + unsaved.stderr + saved.stdout + saved.stderr

    secrets.write_text("mine")
    os.symlink("elsewhere", project.folder / "link.ini")
    for name in ("s.ini", "link.ini"):
        refused = project.run("import", "t.csv", "--secrets", name, status=2)
        assert (refused.stdout, "never replaced" in refused.stderr) == ("", True)
    assert secrets.read_text() == "mine"
    assert not (project.folder / "elsewhere").exists()

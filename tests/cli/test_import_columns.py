"""`filemover import`: what each column means, and that a cell's text stays text."""

import re
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from filemover.config.loader import load
from filemover.config.table import convert, write_secrets
from filemover.engine.selection import selections
from filemover.text.templates import Values
from tests.cli.tables import dest, row, source, table

HOST_KEY = "SHA256:" + "A" * 43
NOW = datetime(2027, 1, 4, tzinfo=UTC)


class Import:
    def __init__(self, *rows):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "t.csv").write_bytes(table(*rows).encode())
            self.text, self.secrets, notes = convert(Path(folder, "t.csv"))
        self.noted = [(note.row, note.column) for note in notes]
        written = yaml.safe_load(self.text)
        self.rules, self.connections = written["rules"], written.get("connections", {})
        self.job = self.rules.get("job")

    def load(self, folder):
        (folder / "rules.yaml").write_text(re.sub('(?<=host_key: )"TODO.*', HOST_KEY, self.text))
        write_secrets(self.secrets, folder / ".secrets.ini")
        return load(folder / "rules.yaml")

    def takers(self, folder, *files):
        every = selections(self.load(folder)).values()
        return {
            file: [
                each.name for each in every if each.could_take(f"{each.rule.source.root}/{file}")
            ]
            for file in files
        }


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({}, {}),
        ({"Service_Flag": "N"}, {"schedule": "manual"}),
        ({"Batch_Flag": "N"}, {"on_demand": False}),
        ({"Service_Flag": "N", "Batch_Flag": "N"}, {"enabled": False}),
        ({"Source_Server": "LOCALHOST"}, {}),
        ({"Remove_Source_Flag": "Y"}, {"remove_source": True}),
        ({"Archive_Flag": "Y", "Remove_Source_Flag": "N"}, {"archive": True}),
        ({"Archive_Flag": "Y", "Remove_Source_Flag": "Y"}, {"archive": True}),
        ({"Dest_File": "#FILE#"}, {}),
        ({"Dest_File": "new"}, {"steps": [{"rename": "new"}]}),
        ({"Dest_File": "a_#FILE#"}, {"steps": [{"rename": "a_{name}"}]}),
        ({"Dest_File": "a_#file#_z"}, {"steps": [{"rename": "a_{stem}_z{ext}"}]}),
        ({"Zip_Unzip": "zip", "Gzip_Gunzip": "gunzip"}, {"steps": ["gunzip", "zip"]}),
        ({"Zip_Unzip": "unzip", "Gzip_Gunzip": "gzip"}, {"steps": ["unzip", "gzip"]}),
        ({"Zip_Unzip": "N", "Email_Job_Log": "N"}, {}),
        ({"Pre_Exit_Call": "./a.sh -v {x}"}, {"before": "./a.sh -v {{x}}"}),
        (
            {"Email_Job_Log": 'a@example.com; "Ops, night" <b@example.com>,c@example.com'},
            {"notify": {"success": ["a@example.com", "b@example.com", "c@example.com"]}},
        ),
    ],
)
def test_cells_that_carry_over(cells, expected):
    result = Import(row(**cells))
    assert result.job == {"from": "in", "to": "out"} | expected
    assert result.noted == []


HTTP = source("http", "example.com") | {"Source_File": "rates.csv"}


@pytest.mark.parametrize(
    ("cells", "column", "gap"),
    [
        (source("linux", "", "me"), "Source_Userid", None),
        (dest("drive", "1Id", "", "hunter22"), "Dest_Password", None),
        (source("drive", "1Id") | {"Exclude_String": "x"}, "Exclude_String", None),
        (source("sheet", "1Id"), "Source_Dir", None),
        (HTTP | {"Exclude_String": "x"}, "Exclude_String", None),
        (HTTP | {"Archive_Flag": "Y"}, "Archive_Flag", None),
        (HTTP | {"Source_File": "#ALL#"}, "Source_File", "from"),
        (HTTP | {"Source_File": "get.php?id=7"}, "Source_File", "from"),
        (HTTP | {"Source_File": "*.csv"}, "Source_File", "from"),
        (HTTP | {"Source_Dir": "pub/*"}, "Source_Dir", "from"),
        ({"Source_Dir": "/srv/*/in"}, "Source_Dir", "from"),
        ({"Source_File": "sales*"}, "Source_File", None),
        ({"Source_File": "sales.csv"}, "Source_File", "match"),
        ({"Dest_Dir": "./in/"}, "Dest_Dir", "to"),
        ({"Post_Exit_Call": "load.sh > log"}, "Post_Exit_Call", "after"),
        ({"Email_Job_Log": "the night shift"}, "Email_Job_Log", "notify"),
        (dest("sftp", "h", "me", "hunter22\nmore"), "Dest_Password", None),
        (dest("sftp", "h", "me", " hunter22"), "Dest_Password", None),
        (dest("aws", "b", "id", "hunter22") | {"Description": "hunter22"}, "Description", None),
        (
            dest("aws", "b", "id", "hunter22") | {"Pre_Exit_Call": "a -phunter22"},
            "Pre_Exit_Call",
            "before",
        ),
    ],
)
def test_a_cell_that_cannot_be_carried_over_is_named(cells, column, gap):
    result = Import(row(**cells))
    assert result.noted == [(2, column)]
    assert f"# row 2, column {column}: " in result.text
    assert [key for key, value in result.job.items() if "TODO: " in str(value)] == [gap] * bool(gap)
    assert not {"exclude", "archive"} & result.job.keys()
    assert "hunter22" not in result.text


def test_wildcards_get_advice():
    result = Import(row(Source_Dir="/srv/in/a*.csv", Exclude_String="*.bak"))
    assert "one folder, such as /srv/in; choose its files with match" in result.job["from"]
    assert result.noted == [(2, "Exclude_String"), (2, "Source_Dir")]


def test_empty_cells_that_a_rule_needs_become_gaps():
    result = Import(row(Source_Dir="", Source_File="", **dest("sftp")))
    needed = [result.job["from"], result.job["match"]]
    needed += [result.connections["sftp"][key] for key in ("host", "user", "key_file", "host_key")]
    assert all(value.startswith("TODO: ") for value in needed)


def test_names_are_made_valid_and_stay_apart(tmp_path):
    result = Import(
        row(Rule_Name="Daily sales", Grouping_Name="month end"),
        row(Rule_Name="no", Grouping_Name="month_end"),
        row(Rule_Name="Lo\u0308hne", Grouping_Name="no"),
        row(Rule_Name="012", Grouping_Name="Bu\u0308ro"),
    )
    assert {name: rule.group for name, rule in result.load(tmp_path).rules.items()} == {
        "Daily_sales": "month_end_group",
        "no": "month_end",
        "Löhne": "no_group",
        "012": "Büro",
    }
    assert result.noted == [(2, "Grouping_Name"), (2, "Rule_Name"), (4, "Grouping_Name")]


def test_rows_share_a_connection_only_if_the_account_is_the_same():
    result = Import(
        row(Rule_Name="a", **source("ftp", "sftp.bank.example", "me", "one")),
        row(Rule_Name="b", **source("linux", "SFTP.bank.example:22", "me", "one")),
        row(Rule_Name="c", **source("sftp", "sftp.bank.example", "you", "two")),
        row(Rule_Name="d", **source("sftp", "[::1]:2222", "me", "one")),
    )
    assert [rule["from"] for rule in result.rules.values()] == [
        *("bank:in", "bank:in", "bank-you:in", "sftp:in")
    ]
    assert result.secrets["bank-you"] == {"password": "two"}
    assert [result.connections["sftp"][key] for key in ("host", "port")] == ["::1", 2222]


def test_a_named_file_goes_by_its_own_row_alone(tmp_path):
    result = Import(
        row(Rule_Name="all", Exclude_String="draft"),
        row(Rule_Name="sales", Source_File="sales", Exclude_String="old", Source_Dir="in/"),
        row(Rule_Name="off", Source_File="stock", Service_Flag="N", Batch_Flag="N"),
        row(Rule_Name="small", Source_File="tax"),
        row(Rule_Name="large", Source_File="TAX"),
    )
    expected = {
        "sales": ["sales"],
        "sales.csv": ["sales"],
        "sales.1.txt": ["sales"],
        "sales.draft.csv": ["sales"],
        "sales.old.csv": [],
        "sales2.csv": ["all"],
        "presales.csv": ["all"],
        "a_draft.csv": [],
        "stock.csv": ["off"],
        "tax.csv": ["small"],
        "TAX.csv": ["large"],
    }
    assert result.takers(tmp_path, *expected) == expected


def test_a_named_file_goes_by_its_own_row_under_another_account(tmp_path):
    result = Import(
        row(Source_Dir="/in", **source("sftp", "host", "me", "one")),
        row(Rule_Name="a", Source_File="a", Source_Dir="/in", **source("sftp", "host", "you", "2")),
    )
    assert result.takers(tmp_path, "a.csv", "b.csv") == {"a.csv": ["a"], "b.csv": ["job"]}


PIECES = [*"{}[]*?!$:#&'\"\\%@,=;|>- ü\u2028", "{name}", "{a,b}", "${env:HOME}", "$HOME", "no"]
TEXTS = (
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=5)
    .map("".join)
    .filter(lambda text: text == text.strip())
)


@given(TEXTS)
@example("${secret:a.b}")
@example("${HOME}")
@example("bank: in")
@example("012345")
def test_text_stays_text(text):
    # These would be a misplaced pattern, a Windows path or an address.
    source_dir, dest_dir = re.sub(r"[*\\@%]", "x", text), "/" + text.replace("\\", "x")
    cells = {"Description": text, "Source_Dir": source_dir, "Source_File": text.replace(".", "")}
    cells |= {"Dest_Dir": dest_dir, "Dest_File": f"{text}#FILE#{text}"}
    result = Import(
        row(**cells, **dest("sftp", "host", text, "x" + text)),
        row(Rule_Name="rest", Source_Dir="other", Exclude_String=text),
        row(Rule_Name="key", Source_Dir="third", **dest("aws", "lake", "id", text)),
    )
    with tempfile.TemporaryDirectory() as folder:
        rulebook = result.load(Path(folder))
        host, job = rulebook.connections["host"], rulebook.rules["job"]
        assert (host.user, host.password.reveal()) == (text, "x" + text)
        assert rulebook.connections["lake"].secret_key.reveal() == text
    assert job.description == text
    assert (job.source.connection, job.source.root) == ("", f"{folder}/{source_dir}")
    assert job.to[0].path.folder(Values(NOW)) == dest_dir
    assert job.steps[0].name.render(Values(NOW, "a.csv")) == f"{text}a{text}.csv"
    assert job.match.matches(f"{cells['Source_File']}.csv", NOW)
    assert not job.match.matches("x.csv", NOW)
    assert rulebook.rules["rest"].exclude.matches(f"x{text}x", NOW)
    assert not rulebook.rules["rest"].exclude.matches("xxx", NOW)

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filemover.backends.ftp.listing import parse, seconds
from filemover.errors import NeedsOperator

UNIX = "-rw-r--r--    1 0        0               5 Jan 04 06:00 "
IBM = "04/03/27 18:58:16"


@pytest.mark.parametrize(
    ("line", "listed"),
    [
        (UNIX + " two  spaces ", (" two  spaces ", "file", 5, "Jan 04 06:00")),
        (UNIX + "7 May 1 2020 x", ("7 May 1 2020 x", "file", 5, "Jan 04 06:00")),
        ("-rw-r--r--+ 1 ann 12 Mar  1  2019 a", ("a", "file", 12, "Mar 1 2019")),
        ("-rw-r--r-- 1 ann domain users 12 Mär 1 2019  a", ("a", "file", 12, "Mär 1 2019")),
        ("-rw-r--r-- 1 ann ann 12 2019-03-01 10:00 a", ("a", "file", 12, "2019-03-01 10:00")),
        ("drwxr-sr-t 2 0 0 4096 Mar  1  9:05 a b", ("a b", "folder", 4096, "Mar 1 9:05")),
        ("lrwxrwxrwx 1 0 0 4 Mar 01 10:00 a -> /b/c", ("a", "other", 4, "Mar 01 10:00")),
        ("crw-rw-rw- 1 0 0 1,   3 Mar 01 10:00 null", ("null", "other", 3, "Mar 01 10:00")),
        ("01-04-27  06:00PM               1234 a b", ("a b", "file", 1234, "01-04-27 06:00PM")),
        ("01-04-2027  18:00       <DIR>       a b", ("a b", "folder", None, "01-04-2027 18:00")),
        ("Type=File;Size=3;Modify=20270104060000.5; a; b", ("a; b", "file", 3, "20270104060000")),
        ("type=OS.unix=slink:/a b;size=3; a", ("a", "other", 3, "")),
        ("type=file; ../../a", ("a", "file", None, "")),
        ("ANN    4019 04/03/27 18:58:16 *STMF      a b", ("a b", "file", 4019, IBM)),
        ("QSYS  77824 04/03/27 18:58:16 *DIR       in/", ("in", "folder", 77824, IBM)),
        ("ANN  528 04/03/27 18:58:16 *FILE  A.SAVF", ("A.SAVF", "file", 528, IBM)),
        ("ANN  528 04/03/27 18:58:16 *FILE  A.FILE", ("A.FILE", "folder", 528, IBM)),
        ("ANN  528 04/03/27 18:58:16 *PGM   A.PGM", ("A.PGM", "other", 528, IBM)),
        ("ANN                         *MEM  PAY.JAN", ("PAY.JAN", "file", None, "")),
        ("                            *MEM  A.FILE/B.MBR", ("B.MBR", "other", None, "")),
    ],
)
def test_each_form_of_line(line, listed):
    found = parse(["total 8", line, "", "type=cdir; /in", UNIX + ".."])
    assert [each[:4] for each in found] == [listed]


@pytest.mark.parametrize(
    ("line", "mode"),
    [
        (UNIX + "a", 0o644),
        ("drwxr-s--T+ 2 0 0 4096 Mar  1  9:05 a", 0o750),
        ("type=file;UNIX.mode=02640; a", 0o640),
        ("type=file;unix.mode=0o600; a", 0o600),
        ("type=file;unix.mode=rw; a", None),
        ("01-04-27  06:00PM               1234 a", None),
    ],
)
def test_modes(line, mode):
    assert [each.mode for each in parse([line])] == [mode]


@given(st.text(st.characters(exclude_characters="/\0"), min_size=1).filter(lambda n: n.strip(".")))
def test_any_name_is_read_as_it_is(name):
    for start in (UNIX, "type=file;size=5; ", "01-04-27  06:00AM     5 "):
        assert [listed.name for listed in parse([start + name])] == [name]


@pytest.mark.parametrize("before", [[], [UNIX + ".."], [UNIX + "a"]])
def test_an_unknown_form_is_not_an_empty_folder(before):
    with pytest.raises(NeedsOperator, match="unknown form"):
        list(parse([*before, "PAYROLL.CSV;1  2/4  4-JAN-2027 06:00"]))


@pytest.mark.parametrize(
    ("time", "moment"),
    [
        ("20270104060001", "2027-01-04 06:00:01"),
        ("Jan 4 06:00", "2027-01-04 06:00"),
        ("Dec 30 06:00", "2026-12-30 06:00"),
        ("Mar 1 2019", "2019-03-01"),
        ("01-04-27 06:00PM", "2027-01-04 18:00"),
        ("01-04-2027 18:00", "2027-01-04 18:00"),
        ("Mär 1 2019", "1970-01-01"),
    ],
)
def test_times(time, moment):
    expected = datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp()
    assert seconds(time, datetime(2027, 1, 3, 20, tzinfo=UTC)) == expected

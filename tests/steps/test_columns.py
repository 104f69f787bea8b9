import csv
import io
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from filemover.errors import BadContent, NeedsOperator
from filemover.model import Item
from tests.steps.context import FolderContext, make_step, run_step


def edit(content, columns, name="a.csv", **options):
    step = {"edit_columns": {"set": columns, **options}}
    if isinstance(content, bytes):
        return run_step(step, name, content, piece=3 if len(content) < 999 else 70_001)[name]
    return edit(content.encode(), columns, name, **options).decode()


def test_an_index_gets_a_fixed_value_and_full_paths():
    columns = {"1": "ACME", "3": "/staging/{dir}/{value}"}
    edited = edit("x\t007\ta.pdf\r\ny\t\tb, c.pdf\r\n", columns, "d/index.txt", delimiter="tab")
    assert edited == "ACME\t007\t/staging/d/a.pdf\r\nACME\t\t/staging/d/b, c.pdf\r\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", ""),
        ("id,pay", "id,pay"),
        ("id,pay\n1,2", "id,pay\n1,<2>"),
        ("id,pay\r1,2\r\n3,\n", "id,pay\r1,<2>\r\n3,<>\n"),
        ("\ufeffpay,id\n1,2\n", "\ufeffpay,id\n<1>,2\n"),
        ("\n,\nid,pay\n\n \n,\n1,2\n\n\x1a", "\n,\nid,pay\n\n \n,\n1,<2>\n\n\x1a"),
        ("Payroll\nJune,2027\nid,pay\n1,2\n", "Payroll\nJune,2027\nid,pay\n1,<2>\n"),
        ("sep=,\nid,pay\n1,2\n", "sep=,\nid,pay\n1,<2>\n"),
        ('"ID", PAY \n"1",2\n', '"ID", PAY \n"1",<2>\n'),
        ("Pay,pay\n1,2\n", "Pay,pay\n1,<2>\n"),
        ('id,"pay"\n"a,\r\n\n""b""","c""d"\n', 'id,"pay"\n"a,\r\n\n""b""","<c""d>"\n'),
        ('id,pay\n "a,b" ,2\n', 'id,pay\n "a,b" ,<2>\n'),
        ('id,pay\n5" disk,2\n"Big" deal,3\n', 'id,pay\n5" disk,<2>\n"Big" deal,<3>\n'),
        ("id,pay\na\u2028\x0c\x85b,2,\n", "id,pay\na\u2028\x0c\x85b,<2>,\n"),
    ],
)
def test_all_else_stays_as_it_is(before, after):
    assert edit(before, {"pay": "<{value}>"}) == after


def test_numbers_count_the_first_row_as_data_unless_told():
    assert edit("a,b\nc,d\n", {"1": "x"}) == "x,b\nx,d\n"
    assert edit("\na,b\nc,d\n", {"1": "x"}, header="true") == "\na,b\nx,d\n"
    assert edit("a,b\nc,d\n", {"1": "x", "b": "y"}) == "a,b\nx,y\n"
    assert edit("a\nb\n", {"1": "x"}) == "x\nx\n"


@pytest.mark.parametrize("name", ["a,b", "a\nb", "a\rb", '"a', 'a",b', "{value}"])
def test_a_new_value_stays_in_its_cell(name):
    edited = edit("1,2\n", {"1": "{name}"}, name)
    assert list(csv.reader(io.StringIO(edited, newline=""))) == [[name, "2"]]


@given(
    st.lists(st.lists(st.text('ab ,;\t"\r\né', max_size=6), min_size=2, max_size=2), max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.text('x,;\t"\r\n', max_size=3),
)
def test_it_agrees_with_the_csv_module(rows, delimiter, quoting, prefix):
    rows = [["id", "a", "b"], *(["1", *row] for row in rows)]
    file = io.StringIO(newline="")
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
    assert edit(file.getvalue(), {"a": "{value}"}, delimiter=delimiter) == file.getvalue()
    edited = edit(file.getvalue(), {"a": prefix + "{value}"}, delimiter=delimiter)
    assert list(csv.reader(io.StringIO(edited, newline=""), delimiter=delimiter)) == [
        rows[0],
        *([first, prefix + a, b] for first, a, b in rows[1:]),
    ]


@pytest.mark.parametrize(
    ("mark", "actual", "stated"),
    [
        ("", "cp1252", "cp1252"),
        ("", "cp500", "cp500"),
        ("", "utf-8", "utf-8-sig"),
        ("", "utf-16-le", "utf-16"),
        ("\ufeff", "utf-16-be", "utf-16"),
        ("\ufeff", "utf-16-le", "utf-8"),
        ("\ufeff", "utf-8", "cp1252"),
    ],
)
def test_encodings(mark, actual, stated):
    edited = edit(
        f"{mark}Größe,b\r\nä,ß\r\n".encode(actual), {"größe": "é{value}"}, encoding=stated
    )
    assert edited == f"{mark}Größe,b\r\néä,ß\r\n".encode(actual)


def test_adding_ascii_needs_no_encoding():
    assert edit(b"\xe4,\xdf\n", {"1": "x{value}"}) == b"x\xe4,\xdf\n"


@pytest.mark.parametrize("padding", range(6))
def test_nothing_depends_on_where_a_block_ends(padding):
    head = "x" * padding + "x,b\r\n"
    assert edit(head + "é,1\r\n" * 12_000, {"b": "2"}) == head + "é,2\r\n" * 12_000
    with pytest.raises(BadContent, match="line 12002"):
        edit(head + "é,1\r\n" * 12_000 + "short", {"b": "2"})


@pytest.mark.parametrize(
    ("content", "columns", "options", "message"),
    [
        ("a;b\n1;2\n", {"1": "x"}, {}, "delimited by ';', not by ','"),
        ("a;1,5;b\n", {"1": "x"}, {}, "delimited by ';'"),
        ('"a","b"\n', {"1": "x"}, {"delimiter": "tab"}, "delimited by ',', not by tab"),
        ("June, 2027\nid\tpay\n", {"pay": "x"}, {}, "line 2 of a.csv looks delimited by tab"),
        ("Title\na;b\n", {"1": "x"}, {}, "line 2 of a.csv looks delimited by ';'"),
        ("Title\nid,salary\n1,2\n", {"salery": "x"}, {}, "(line 2); did you mean 'salary'?"),
        ("a,b\n" * 30 + "pay,b\n", {"pay": "x"}, {}, "no column 'pay'"),
        ("a,b\n", {"3": "x"}, {}, "has no column 3, only 2"),
        ("a,a\n", {"a": "x"}, {}, "2 columns named 'a'"),
        ("a,b\n", {"a": "x", "1": "y"}, {}, "twice"),
        ("Title\n\na,b\n", {"1": "x"}, {}, "may be a title"),
        ("Title,\na,b\n", {"2": "x"}, {"header": "true"}, "may be a title"),
        (b"\xe4,b\n", {"2": "é"}, {}, "is not utf-8 text"),
        ("a,b\n".encode("utf-16-le"), {"2": "x"}, {}, "is not utf-8 text"),
        ("a,b\n", {"2": "給"}, {"encoding": "cp1252"}, "'給' cannot be written"),
        (b"\x87\x90,b\n", {"2": "x"}, {"encoding": "cp932"}, "byte for byte"),
    ],
)
def test_a_file_that_does_not_match_the_rule(content, columns, options, message):
    with pytest.raises(NeedsOperator) as caught:
        edit(content, columns, **options)
    assert message in f"{caught.value.cause}; {caught.value.remedy}"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,2\n3\n", "line 3 of a.csv has no column 2"),
        ("Doe, J,2\n", "has 3 cells, but the header has 2"),
        ('1,2\n"3,4\n5,6\n', "line 3 of a.csv is not closed"),
        ('"1,2\n5" disk,6\n', "line 2 of a.csv is not closed"),
    ],
)
def test_a_broken_row(rows, message):
    with pytest.raises(BadContent, match=message):
        edit("id,pay\n" + rows, {"pay": "x"})


def edited_stream(chunks):
    with FolderContext() as context:
        step = make_step({"edit_columns": {"set": {"1": "x"}}})
        (item,) = step.apply(Item("a.csv", lambda: chunks), context)
    return item.open()


@pytest.mark.parametrize("filler", [b"x", b"x" * 99 + b"\n"])
def test_an_endless_row_is_refused(filler):
    def endless():
        yield b'a,b\n1,"'
        while True:
            yield filler * 1000

    with pytest.raises(BadContent, match=r"line 2 of a\.csv is longer than 1,000,000"):
        list(edited_stream(endless()))


def test_memory_is_flat():
    chunks = edited_stream((b"1," + b"y" * 997 + b"\n") * 1000 for _ in range(20))
    tracemalloc.start()
    try:
        assert sum(map(len, chunks)) == 20_000_000
        assert tracemalloc.get_traced_memory()[1] < 8_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"set": {}}, "at least 1"),
        ({"set": {"0": "x"}}, "a number from 1"),
        ({"set": {"1": "{valeu}"}}, "did you mean 'value'"),
        ({"set": {"pay": "x"}, "header": "false"}, "give their numbers"),
        ({"set": {"1": "x"}, "delimiter": "tabs"}, "cannot be a delimiter"),
        ({"set": {"1": "x"}, "delimiter": '"'}, "cannot be a delimiter"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(ValidationError, match=message):
        make_step({"edit_columns": options})

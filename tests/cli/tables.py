"""Tables of rules, as a spreadsheet would save them."""

import csv
import io

from filemover.config.table.rows import COLUMNS

SOURCE, DEST = "Source_Linux_Ftp_Aws_Drive", "Dest_Linux_Ftp_Aws_Drive"


def row(**cells):
    """Return a row that by default is the rule `job`, which takes all files from `in` to `out`."""
    usual = {"Rule_Name": "job", "Service_Flag": "Y", "Batch_Flag": "Y", "Source_File": "#ALL#"}
    places = {SOURCE: "linux", "Source_Dir": "in", DEST: "linux", "Dest_Dir": "out"}
    return dict.fromkeys(COLUMNS, "") | usual | places | cells


def source(kind, server="", user="", password=""):
    cells = {"Source_Server": server, "Source_Userid": user, "Source_Password": password}
    return {SOURCE: kind} | cells


def dest(kind, server="", user="", password=""):
    return {DEST: kind, "Dest_Server": server, "Dest_Userid": user, "Dest_Password": password}


def as_csv(records, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(records)
    return text.getvalue()


def table(*rows):
    return as_csv([rows[0], *(each.values() for each in rows)])

"""The folders and files that a NAS or a desktop keeps among the data."""

SYSTEM = [
    *("@eaDir/a.csv/SYNOINDEX_MEDIA_INFO", "sub/@eaDir/a.csv@SynoEAStream", "#recycle/old.csv"),
    *("@Recycle/old.csv", "$RECYCLE.BIN/S-1-5/$R1.csv", "lost+found/1", "sub/Thumbs.db"),
]
DATA = ["a.csv", "#recycled/a.csv", "sub/@home.csv"]


def test_they_are_left_unless_match_spells_them_out(project):
    for path in SYSTEM + DATA:
        project.put(f"in/{path}", b"x")
    rule = {"from": "in", "recursive": True, "settle": "0s"}
    rules = {
        "all": rule | {"to": "out"},
        "deleted": rule
        | {"to": "restored", "match": ["#recycle/**", {"regex": r"^\$RECYCLE\.BIN/"}]},
    }
    project.write_rules({"rules": rules})
    project.once()
    assert sorted(project.tree("out")) == sorted(DATA)
    assert sorted(project.tree("restored")) == ["#recycle/old.csv", "$RECYCLE.BIN/S-1-5/$R1.csv"]

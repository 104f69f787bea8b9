"""The suggestion for an unknown key or step: the right word, or none."""

import pytest


def advice(refused, **keys):
    (line,) = refused({"rules": {"job": {"from": "in", "to": "out"} | keys}})
    return line.partition("did you mean ")[2].strip("'?") or None


@pytest.mark.parametrize(
    ("key", "guess"),
    [
        *((each, None) for each in ("keep_mtime", "keep_first", "keep_from", "keep", "keep_name")),
        *((each, None) for each in ("clean", "clear_cache", "keep_folders", "keep_latest")),
        ("keep_lsat", "keep_last"),
        ("keepLast", "keep_last"),
        ("keep-for", "keep_for"),
        ("claer", "clear"),
        ("if_exist", "if_exists"),
    ],
)
def test_a_destinations_key(refused, key, guess):
    assert advice(refused, to={"path": "out", key: "1"}) == guess


@pytest.mark.parametrize(
    ("key", "guess"),
    [
        *((each, None) for each in ("keep_source", "rename_source", "remove_empty", "delete")),
        ("remove_sources", "remove_source"),
        ("recurse", "recursive"),
    ],
)
def test_a_rules_key(refused, key, guess):
    assert advice(refused, **{key: "true"}) == guess


@pytest.mark.parametrize(
    ("step", "guess"),
    [
        *((each, None) for each in ("bunzip2", "bunzip", "bzip", "bzip2", "ungzip", "7zip")),
        *((each, None) for each in ("unrar", "uppercase", "unencrypt", "unflatten", "decode")),
        ("unzpi", "unzip"),
        ("gunzipp", "gunzip"),
        ("decript", "decrypt"),
        ("lower_case", "lowercase"),
    ],
)
def test_a_step(refused, step, guess):
    assert advice(refused, steps=[step]) == guess

import re
import subprocess
import sys
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA512
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from hypothesis import given, strategies
from pydantic import ValidationError

from filemover.errors import BadContent, MoverError, NeedsOperator, SourceChanged
from filemover.steps.encryption.key_file import generate_key
from tests.steps.context import FolderContext, make_item, make_step, read, run_step
from tests.steps.streams import LARGE, Upstream, contents

SAMPLES = Path(__file__).parent / "samples"
MANUAL = Path(__file__).parents[2] / "docs/rules/encryption.md"
ENCRYPT = {"encrypt": {"key_file": "sample.key"}}
DECRYPT = {"decrypt": {"key_file": "sample.key"}}


def encrypted(content):
    return run_step(ENCRYPT, "a", content, SAMPLES)["a.enc"]


@given(contents, strategies.sampled_from([55, 56, 16400, 1 << 20]))
def test_any_content_comes_back(content, piece):
    assert run_step(DECRYPT, "a.enc", encrypted(content), SAMPLES, piece=piece) == {"a": content}


def test_a_file_from_the_first_version_still_opens():
    result = run_step(DECRYPT, "a.enc", (SAMPLES / "sample.txt.enc").read_bytes(), SAMPLES)
    assert result == {"a": b"Every later version must read this.\n"}


def test_the_documented_script_reads_a_file():
    (script,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    command = [sys.executable, "-c", script, SAMPLES / "sample.key"]
    assert subprocess.check_output(command, input=encrypted(LARGE)) == LARGE


def test_the_documented_format_is_the_real_one():
    file = encrypted(LARGE[:32768])
    key = bytes.fromhex((SAMPLES / "sample.key").read_text())
    info = b"c2sp.org/chunked-encryption@v1+AEAD_AES_256_GCM\0" + file[:24] + b"filemover"
    derived = HKDFExpand(SHA512(), 76, info).derive(key)
    assert derived[44:] == file[24:56]
    nonce = int.from_bytes(derived[32:44])
    chunks = [
        AESGCM(derived[:32]).decrypt((nonce ^ number).to_bytes(12), file[at : at + 16400], None)
        for number, at in enumerate(range(56, len(file), 16400))
    ]
    assert chunks == [LARGE[:16384], LARGE[16384:32768], b""]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("d/a.csv.enc", "d/a.csv"), ("A.PGP", "A"), ("a.csv", "a.csv"), ("d/...enc", "d/...enc")],
)
def test_the_decrypted_name_and_privacy(name, expected):
    with FolderContext() as context:
        (item,) = make_step(DECRYPT, SAMPLES).apply(make_item(name, b""), context)
    assert (item.path, item.private) == (expected, True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: b"",
        lambda file: file[:60],
        lambda file: file[: 56 + 16400],
        lambda file: file[:-1],
        lambda file: file + b"\n",
        lambda file: file[:99] + bytes([file[99] ^ 1]) + file[100:],
        lambda file: b"\xef\xbb\xbf" + b"name,amount\r\n" * 20,
    ],
)
def test_damage_and_plain_text_are_bad_content(damage):
    with pytest.raises(BadContent):
        run_step(DECRYPT, "a", damage(encrypted(LARGE[:40000])), SAMPLES)


def test_a_source_that_changed_is_not_blamed_for_damage():
    upstream = Upstream(encrypted(b"x" * 99) + LARGE, SourceChanged("changed"))
    with FolderContext() as context, pytest.raises(SourceChanged):
        read(*make_step(DECRYPT, SAMPLES).apply(upstream.item, context))


def test_a_wrong_key_needs_an_operator_and_any_listed_key_will_do(tmp_path):
    generate_key(tmp_path / "new")
    with pytest.raises(NeedsOperator, match=r"not encrypted with .*new"):
        run_step({"decrypt": {"key_file": "new"}}, "a", encrypted(b"x"), tmp_path)
    both = {"decrypt": {"key_file": ["new", str(SAMPLES / "sample.key")]}}
    assert run_step(both, "a", encrypted(b"x"), tmp_path) == {"a": b"x"}


def test_the_key_is_read_anew_and_as_an_editor_saves_it(tmp_path):
    key = tmp_path / "sample.key"
    key.write_text("a password")
    step = make_step(DECRYPT, tmp_path)
    (finding,) = step.check()
    assert "64 hexadecimal digits" in finding.message
    key.write_text((SAMPLES / "sample.key").read_text().upper(), "utf-8-sig", newline="\r\n")
    assert not list(step.check())
    with FolderContext() as context:
        assert read(*step.apply(make_item("a", encrypted(b"x")), context)) == b"x"


def test_a_new_key_is_private_and_replaces_nothing(tmp_path):
    generate_key(tmp_path / "key")
    first = (tmp_path / "key").read_text()
    assert re.fullmatch(r"[0-9a-f]{64}\n", first)
    assert (tmp_path / "key").stat().st_mode & 0o777 == 0o600
    with pytest.raises(MoverError, match="exists"):
        generate_key(tmp_path / "key")
    assert (tmp_path / "key").read_text() == first
    with pytest.raises(MoverError, match="cannot write"):
        generate_key(tmp_path / "missing/key")


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("encrypt", "either pgp"),
        ({"decrypt": {"pgp": "sample.key", "key_file": "sample.key"}}, "either pgp"),
        ({"decrypt": {"pgp": "sample.key", "signed_by": []}}, "list is empty"),
        ({"decrypt": {"key_file": "sample.key", "signed_by": "sample.key"}}, "only pgp takes"),
        ({"encrypt": {"key_file": "sample.key", "armor": "true"}}, "only pgp takes armor"),
        ({"encrypt": {"pgp": "sample.key", "passphrase": "quince"}}, "add sign_with"),
        ({"encrypt": {"pgp": "absent.asc"}}, "does not exist"),
    ],
)
def test_options_that_cannot_work_are_refused(step, cause):
    with pytest.raises(ValidationError, match=cause):
        make_step(step, SAMPLES)

"""A stream's MD5, which changes hands when the stream turns out to be long."""

import hashlib
import os
import random
import subprocess
import sys

import pytest

from filemover.engine.hashing import HashingReader
from filemover.model import CHUNK_SIZE
from filemover.system.streams import sliced

CONTENT = random.Random(4).randbytes(2 * CHUNK_SIZE + 5)


@pytest.mark.parametrize("piece", [300_000, CHUNK_SIZE - 1, CHUNK_SIZE])
def test_every_beginning_has_the_hash_of_its_bytes(piece):
    reader = HashingReader()
    for _ in reader.read(sliced([CONTENT], piece)):
        assert reader.wait_for_hash().md5 == hashlib.md5(CONTENT[: reader.position]).hexdigest()
    assert (reader.size, reader.md5) == (len(CONTENT), hashlib.md5(CONTENT).hexdigest())


def test_a_long_stream_is_hashed_where_openssl_is_held_to_fips(tmp_path):
    settings = tmp_path / "openssl.cnf"
    settings.write_text("openssl_conf=a\n[a]\nalg_section=b\n[b]\ndefault_properties=fips=yes\n")
    script = f"""if True:
        from filemover.engine.hashing import hash_stream
        print(hash_stream(bytes(size) for size in (5, {CHUNK_SIZE})).md5, end="")
    """
    environment = os.environ | {"OPENSSL_CONF": str(settings)}
    md5 = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert md5 == hashlib.md5(bytes(5 + CHUNK_SIZE)).hexdigest()

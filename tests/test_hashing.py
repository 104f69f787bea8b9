"""A stream's MD5, which changes hands when the stream turns out to be long."""

import hashlib
import random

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

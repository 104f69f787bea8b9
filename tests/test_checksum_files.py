"""The forms in which Windows writes checksum files."""

import hashlib

import pytest

from filemover.engine.pipeline.checksums import Checksums
from filemover.text.templates import Template


@pytest.mark.parametrize("algorithm", ["md5", "sha1", "sha256", "sha512"])
@pytest.mark.parametrize("between", ["", " "])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be"), ("", "utf-16-le")],
)
def test_a_list_from_certutil(algorithm, between, mark, encoding):
    digests = {name: hashlib.new(algorithm, name.encode()).digest() for name in ("a b.csv", "c")}
    text = "".join(
        f"{algorithm.upper()} hash of file C:\\out\\{name}:\r\n"
        f"{between.join(f'{byte:02x}' for byte in digest)}\r\n"
        "CertUtil: -hashfile command completed successfully.\r\n"
        for name, digest in digests.items()
    )
    checksums = Checksums((mark + text).encode(encoding))
    for name, digest in digests.items():
        assert checksums.of(name, Template.parse("SUMS")) == {digest.hex()}

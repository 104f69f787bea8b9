"""MD5 for long streams, where it is the largest single cost of a transfer."""

import hashlib


class LongMd5:
    """A digest by the OpenSSL that comes with `cryptography`.

    On Arm it is a third faster than the older OpenSSL behind `hashlib`, which is quicker to start.
    """

    def __init__(self) -> None:
        from cryptography.exceptions import InternalError, UnsupportedAlgorithm
        from cryptography.hazmat.primitives import hashes

        self._hash: hashes.Hash | hashlib._Hash
        try:
            self._hash = hashes.Hash(hashes.MD5())
        except (InternalError, UnsupportedAlgorithm):
            # In FIPS mode, only hashlib can say that the hash does not serve security.
            self._hash = hashlib.md5(usedforsecurity=False)

    def update(self, data: bytes | memoryview, /) -> None:
        self._hash.update(data)

    def hexdigest(self) -> str:
        so_far = self._hash.copy()
        return (so_far.finalize() if hasattr(so_far, "finalize") else so_far.digest()).hex()

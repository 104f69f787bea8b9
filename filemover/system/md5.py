"""MD5 for long streams, where it is the largest single cost of a transfer."""


class LongMd5:
    """A digest by the OpenSSL that comes with `cryptography`.

    On Arm it is a third faster than the older OpenSSL behind `hashlib`, which is quicker to start.
    """

    def __init__(self) -> None:
        from cryptography.hazmat.primitives import hashes

        self._hash = hashes.Hash(hashes.MD5())

    def update(self, data: bytes | memoryview, /) -> None:
        self._hash.update(data)

    def hexdigest(self) -> str:
        return self._hash.copy().finalize().hex()

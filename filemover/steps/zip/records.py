"""The records of the zip format, as PKWARE's APPNOTE lays them out. Each starts with a mark."""

from struct import Struct

LOCAL_MARK = b"PK\x03\x04"
LOCAL = Struct("<4s3H4I2H")
"""Version needed, flags, method, time, CRC, packed size, size, lengths of name and extras."""

DESCRIPTOR_MARK = b"PK\x07\x08"
DESCRIPTOR = Struct("<4s3I")
"""CRC, packed size, size."""
DESCRIPTOR64 = Struct("<4sI2Q")

CENTRAL_MARK = b"PK\x01\x02"
CENTRAL = Struct("<4s2B3H4I5H2I")
"""Version and system made by, the fields of `LOCAL`, length of comment, disk, internal and
external attributes, offset of the local record."""

END_MARK = b"PK\x05\x06"
END = Struct("<4s4H2IH")
"""Disk, directory's disk, entries here and in all, directory's size and offset, comment length."""

END64_MARK = b"PK\x06\x06"
END64 = Struct("<4sQ2H2I4Q")
"""Length of the rest, version made by and needed, then the fields of `END` up to the offset."""

LOCATOR_MARK = b"PK\x06\x07"
LOCATOR = Struct("<4sIQI")
"""Disk and offset of `END64`, number of disks."""

EXTRA = Struct("<2H")
"""Tag and length of an extra field."""
ZIP64_TAG, UNICODE_PATH_TAG, AES_TAG = 0x0001, 0x7075, 0x9901

IN_ZIP64 = 0xFFFFFFFF
"""The placeholder for a size or offset that is given in a ZIP64 field."""

ENCRYPTED, LZMA_END_MARKED, HAS_DESCRIPTOR, STRONG_ENCRYPTION, UTF8_NAME = 1, 2, 8, 64, 2048
STORED, DEFLATE, DEFLATE64, BZIP2, LZMA, AES = 0, 8, 9, 12, 14, 99
UNIX = 3


def has_zip_suffix(path: str) -> bool:
    return path.lower().endswith(".zip")

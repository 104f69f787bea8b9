"""The steps `zip` and `unzip`.

`zipfile` reads neither Deflate64 nor AES, unpacks bzip2 and LZMA without a bound, and loads the
whole directory before a limit can apply. As a writer it must choose ZIP64 before it has seen the
content, refuses names that are not UTF-8, and cannot take blocks deflated on threads.
"""

from filemover.steps.zip.pack import Zip
from filemover.steps.zip.unpack import Unzip

__all__ = ["Unzip", "Zip"]

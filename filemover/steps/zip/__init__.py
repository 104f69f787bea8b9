"""The steps `zip` and `unzip`.

`zipfile` is not used. It reads neither Deflate64 nor AES, unpacks bzip2 and LZMA without a bound,
loads the whole directory before a limit can apply, and cannot take blocks deflated on threads.
"""

from filemover.steps.zip.pack import Zip
from filemover.steps.zip.unpack import Unzip

__all__ = ["Unzip", "Zip"]

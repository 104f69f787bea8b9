"""One entry under `include`: a file's name, or a glob of files."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from filemover.text.patterns import glob_to_regex, hidden_affixes

_WILDCARD = re.compile(r"[*?\[]")
# Editors, `patch` and package managers leave these beside the file that they change.
_BACKUP = re.compile(r"(~|#|\.(bak|old|orig|rej|save|sw.|dpkg-\w+|ucf-\w+|rpm\w+))\Z", re.I)


class Include(NamedTuple):
    folder: Path
    """The absolute folder that comes before the first wildcard."""
    pattern: str

    @classmethod
    def parse(cls, text: str, start: Path) -> "Include":
        """Split a glob. If it is relative, it begins at the folder `start`."""
        path = Path(os.path.expanduser(text))
        fixed = path.parent
        while _WILDCARD.search(str(fixed)):
            fixed = fixed.parent
        return cls(Path(os.path.normpath(start / fixed)), str(path.relative_to(fixed)))

    @property
    def is_glob(self) -> bool:
        return bool(_WILDCARD.search(self.pattern))

    def files(self) -> Iterator[Path]:
        """Yield the named file, or else the matches that are not hidden, unfinished or backups."""
        if not self.is_glob:
            yield self.folder / self.pattern
            return
        for match in glob.iglob(self.pattern, root_dir=self.folder, recursive=True):
            path = self.folder / match
            # A broken link counts as a file, so that its rules do not go without a word.
            is_file = os.path.isfile(path) or not os.path.exists(path)
            if is_file and not (hidden_affixes(match) or _BACKUP.search(match)):
                yield path

    def regex(self) -> re.Pattern[str]:
        """Return an expression for the real paths that this would include, now or later."""
        folder = os.path.realpath(self.folder).rstrip("/")
        return re.compile(f"{re.escape(folder)}/{glob_to_regex(self.pattern)}", re.DOTALL)

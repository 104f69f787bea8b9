"""The real programs that read and write compressed files and archives, and content to give them."""

import io
import os
import random
import shutil
import subprocess
import zipfile
from functools import cache

from tests.servers import debian


@cache
def _find(name):
    if name != "7z" or shutil.which(name):
        return debian.program(name, "xz-utils" if name == "xz" else name)
    # Debian's 7z is a script that starts the installed program by its absolute path.
    root = debian.unpack("p7zip-full")
    return next(root.glob("usr/lib/*7zip/7z")), debian.library_path(root)


def run(name, *arguments, input=b"", cwd=None):
    """Run a program, and return its output. A warning fails the test too."""
    path, environment = _find(name)
    result = subprocess.run(
        [path, *arguments],
        input=input,
        cwd=cwd,
        env={**os.environ, "LC_ALL": "C.UTF-8", **environment},
        capture_output=True,
    )
    assert (result.returncode, result.stderr) == (0, b""), result.stdout[-2000:]
    return result.stdout


@cache
def table(size):
    """Return this many bytes of CSV, about as compressible as a real export."""
    pick = random.Random(size).randrange
    names = ("Ada", "Grace", "Edsger", "Barbara", "Donald", "Niklaus")
    rows = (
        f"{row},{names[pick(6)]},2027-01-{pick(1, 29):02},{pick(10**6) / 100}\n"
        for row in range(size // 20 + 1)
    )
    return "".join(rows).encode()[:size]


def packed_by(command, files, folder):
    """Return the archive that `command`, a `zip` or `7z` line, makes of {path: content}."""
    for name, content in files.items():
        path = folder / "files" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    program, *options = command.split()
    action = ["a", "-tzip"] if program == "7z" else ["-r"]
    run(program, *action, *options, "../packed.zip", ".", cwd=folder / "files")
    return (folder / "packed.zip").read_bytes()


def archive_of(files, method=zipfile.ZIP_DEFLATED):
    """Return an archive of {name or ZipInfo: content}, for names that no program would write."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo(name) if isinstance(name, str) else name
            archive.writestr(info, content, method)
    return buffer.getvalue()

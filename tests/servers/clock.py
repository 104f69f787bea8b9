"""A wall clock that a test can set for the processes it starts, through libfaketime."""

import os

from tests.servers import debian

# libfaketime gets the deadline of Python's `time.sleep` wrong, which then fails or hangs.
_SITECUSTOMIZE = """
import threading, time
time.sleep = threading.Event().wait
"""


class Clock:
    def __init__(self, folder):
        self._file = folder / "clock"
        self.shift(0)
        (startup := folder / "clock-startup").mkdir(exist_ok=True)
        (startup / "sitecustomize.py").write_text(_SITECUSTOMIZE)
        (library,) = debian.unpack("libfaketime").rglob("libfaketimeMT.so.1")
        self.environment = os.environ | {
            "PYTHONPATH": str(startup),
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }

    def shift(self, seconds):
        """Set the clock this far from the true time."""
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{seconds:+.0f}\n")
        draft.replace(self._file)

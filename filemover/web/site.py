"""What the console's requests share. It outlasts a reload of the rules."""

import threading
import time
from collections.abc import Callable

from filemover.app.view import View
from filemover.engine.engine import Engine
from filemover.journal.journal import open_for_reading
from filemover.web.login_limit import LoginLimit
from filemover.web.outcomes import Outcomes
from filemover.web.refresh import RefreshPace

# Another host may register rules at any time.
_VIEW_SECONDS = 60.0


class Site:
    def __init__(self, engine: Callable[[], Engine]) -> None:
        self.engine = engine
        self.login_limit = LoginLimit()
        self.outcomes = Outcomes()
        self.refresh_pace = RefreshPace()
        rulebook = engine().rulebook
        settings = rulebook.settings
        tables = open_for_reading(rulebook.state_dir, settings.database, settings.shared_folders)
        assert tables
        self.tables = tables
        """A connection of the console's own, so that a search holds up no commit."""
        self._lock = threading.Lock()
        self._view: View | None = None
        self._view_ends = 0.0

    def view(self) -> View:
        with self._lock:
            rulebook, now = self.engine().rulebook, time.monotonic()
            if not (self._view and self._view.rulebook is rulebook and now < self._view_ends):
                self._view = View(rulebook.path, rulebook, self.tables)
                self._view_ends = now + _VIEW_SECONDS
            return self._view

    def close(self) -> None:
        self.tables.close()

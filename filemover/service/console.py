"""Starts the console once the settings ask for it, and loads its libraries no sooner."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from filemover.engine.engine import Engine
from filemover.rules.console import Console

if TYPE_CHECKING:
    from filemover.web.server import ConsoleServer


class OptionalConsole:
    def __init__(self, engine: Callable[[], Engine]) -> None:
        self._engine = engine
        self._server: ConsoleServer | None = None

    def serve(self, settings: Console | None) -> None:
        if settings and not self._server:
            from filemover.web.server import ConsoleServer

            self._server = ConsoleServer(self._engine)
        if self._server:
            self._server.serve(settings)

    def close(self) -> None:
        if self._server:
            self._server.close()

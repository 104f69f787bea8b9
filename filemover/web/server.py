"""Runs the console's HTTP server in a thread of the service."""

import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import uvicorn

from filemover.app.console_tls import tls_context
from filemover.engine.engine import Engine
from filemover.errors import NeedsOperator, from_bind_error, os_errors
from filemover.rules.console import Console
from filemover.system import joblog
from filemover.web.application import application
from filemover.web.guard import Guard
from filemover.web.site import Site

_STOP_SECONDS = 2


class _Setup(NamedTuple):
    settings: Console
    certificate: bytes
    """Tells a renewed certificate from the one in use."""
    tls: ssl.SSLContext | None


class ConsoleServer:
    def __init__(self, engine: Callable[[], Engine]) -> None:
        """`engine` returns the engine now in use."""
        self._site = Site(engine)
        self._application = application()
        self._running: tuple[_Setup, uvicorn.Server, threading.Thread] | None = None

    def serve(self, settings: Console | None) -> None:
        """Serve with these settings, or not at all. If that raises, the earlier ones stay."""
        setup = _prepare(settings) if settings else None
        earlier = self._running[0] if self._running else None
        if setup and earlier and setup[:2] == earlier[:2]:
            return
        # The old server stops first, since it may have the same port.
        self._stop()
        try:
            self._start(setup)
        except NeedsOperator:
            with suppress(NeedsOperator):
                self._start(earlier)
            raise

    def close(self) -> None:
        self._stop()
        self._site.close()

    def _start(self, setup: _Setup | None) -> None:
        if setup is None:
            return
        listener, tls = _listen(*setup.settings.listen), setup.tls
        config = uvicorn.Config(
            Guard(self._application, self._site, setup.settings),
            ws="none",
            lifespan="off",
            # An access log would hold the one-time links, and the guard logs each real error.
            log_config=None,
            log_level="critical",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_STOP_SECONDS,
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        self._running = setup, server, thread
        joblog.Log().info("console", url=setup.settings.url)

    def _stop(self) -> None:
        if self._running:
            _, server, thread = self._running
            server.should_exit = True
            thread.join(2 * _STOP_SECONDS)
            self._running = None


def _prepare(settings: Console) -> _Setup:
    if not (tls := settings.tls):
        return _Setup(settings, b"", None)
    with os_errors(f"read {tls.certificate}"):
        return _Setup(settings, tls.certificate.read_bytes(), tls_context(tls))


def _listen(host: str, port: int) -> socket.socket:
    listener = socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET,
        proto=socket.IPPROTO_TCP,  # Only then does asyncio send small replies without a delay.
    )
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
        listener.listen()
    except (OSError, TypeError) as error:  # IDNA raises TypeError for a bad name.
        listener.close()
        action = f"serve the console on {host}:{port}"
        raise from_bind_error(error, action, "settings.console") from None
    return listener

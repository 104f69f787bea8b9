"""`listen`: `/metrics` for Prometheus, and `/healthz`."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from filemover.core.transfer import Outcome
from filemover.engine.engine import Engine
from filemover.engine.restrictions import restriction_on_rule
from filemover.engine.rule_context import RuleContext
from filemover.errors import from_bind_error
from filemover.journal.backlog import WHOLE_SERVICE, Backlog, Group, last_deliveries
from filemover.journal.database import JournalError
from filemover.journal.journal import Tables, open_for_reading
from filemover.journal.pauses import Pauses
from filemover.text.names import printable

Address = tuple[str, int]

# Figures are reused for this many times as long as they took, so scrapes cannot keep a core busy.
_REUSE_FACTOR = 20
_PLAIN_TEXT = "text/plain; charset=utf-8"


class _Figures(NamedTuple):
    groups: list[Group]
    troubles: int
    last_success: float

    def files(self, state: str) -> int:
        return sum(
            group.files
            for group in self.groups
            if (group.reason if group.reason in ("failed", "in_doubt") else "waiting") == state
        )


class _Metrics(Collector):
    def __init__(self, engine: Callable[[], Engine], tables: Tables) -> None:
        self._engine = engine
        self._tables = tables
        self._lock = threading.Lock()
        self._figures: dict[int, tuple[float, _Figures]] = {}

    def collect(self) -> Iterator[Metric]:
        contexts = list(self._engine().contexts.values())
        yield from _counters(contexts)
        with self._lock:
            figures = {context.name: self._figures_of(context.id) for context in contexts}
        yield from _gauges(figures, time.time())
        yield self._restricted(contexts, time.time())
        yield GaugeMetricFamily(
            "filemover_service_troubles",
            "Failures of the whole service, such as a refused reload.",
            len(self._tables.rules.troubles(WHOLE_SERVICE)),
        )

    def _restricted(self, contexts: list[RuleContext], now: float) -> Metric:
        meaning = "1 while a pause or a window keeps the rule from starting work."
        gauge = GaugeMetricFamily("filemover_restricted", meaning, labels=["rule", "by"])
        pauses = Pauses(self._tables.database).in_force(now)
        for each in contexts:
            found = restriction_on_rule(each.restrictions.timing, each.name, each.id, pauses, now)
            for kind in ("paused", "window"):
                gauge.add_metric([each.name, kind], bool(found and found.kind == kind))
        return gauge

    def _figures_of(self, rule: int) -> _Figures:
        started, database = time.monotonic(), self._tables.database
        if rule not in self._figures or self._figures[rule][0] <= started:
            last = last_deliveries(database, rule).get(rule)
            figures = _Figures(
                Backlog(database, rule, time.time()).groups(),
                len(self._tables.rules.troubles(rule)),
                last.at if last else 0.0,
            )
            self._figures[rule] = started + (time.monotonic() - started) * _REUSE_FACTOR, figures
        return self._figures[rule][1]


def _counters(contexts: list[RuleContext]) -> list[Metric]:
    files = CounterMetricFamily("filemover_files", "Files finished.", labels=["rule", "outcome"])
    size = CounterMetricFamily("filemover_bytes", "Source bytes of those files.", labels=["rule"])
    failures = CounterMetricFamily("filemover_failures", "Failed attempts.", labels=["rule"])
    for context in contexts:
        for outcome in get_args(Outcome):
            files.add_metric([context.name, outcome], context.stats.outcomes[outcome])
        size.add_metric([context.name], context.stats.bytes_finished)
        failures.add_metric([context.name], context.stats.failed_attempts)
    return [files, size, failures]


def _gauges(figures: dict[str, _Figures], now: float) -> list[Metric]:
    def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"filemover_{name}", meaning, labels=["rule", *labels])

    files = gauge("backlog_files", "Unfinished files.", "state")
    size = gauge("backlog_bytes", "The size of the unfinished files.")
    age = gauge("oldest_waiting_seconds", "Time since the oldest unfinished file was found.")
    success = gauge("last_success_timestamp_seconds", "The last delivery, or else 0.")
    troubles = gauge("troubles", "Failures of the rule as a whole, such as a missed deadline.")
    for rule, each in figures.items():
        for state in ("waiting", "failed", "in_doubt"):
            files.add_metric([rule, state], each.files(state))
        size.add_metric([rule], sum(group.size for group in each.groups))
        age.add_metric([rule], now - min((group.found_at for group in each.groups), default=now))
        success.add_metric([rule], each.last_success)
        troubles.add_metric([rule], each.troubles)
    return [files, size, age, success, troubles]


class _Handler(BaseHTTPRequestHandler):
    server: "Listener"
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        try:
            if path == "/metrics":
                encode, kind = choose_encoder(self.headers.get("Accept", ""))
                self._answer(HTTPStatus.OK, encode(self.server.registry), kind)
            elif path == "/healthz":
                self.server.tables.rules.troubles(WHOLE_SERVICE)
                self._answer(HTTPStatus.OK, b"ok\n")
            else:
                self._answer(HTTPStatus.NOT_FOUND, b"use /metrics or /healthz\n")
        except JournalError as error:
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, f"{printable(error.cause)}\n".encode())

    def _answer(self, status: HTTPStatus, body: bytes, kind: str = _PLAIN_TEXT) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Keep scrapes out of the job log."""


class Listener(ThreadingTCPServer):
    """An HTTP server that runs until it is closed. `engine` returns the engine now in use."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, address: Address, engine: Callable[[], Engine]) -> None:
        self.address = address
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        # The server has its own connection, so that a scrape holds up no commit.
        rulebook = engine().rulebook
        tables = open_for_reading(rulebook.state_dir, rulebook.settings.database)
        assert tables
        self.tables = tables
        try:
            super().__init__(address, _Handler)
        except (OSError, TypeError) as error:  # IDNA raises TypeError for a bad name.
            tables.close()
            action = f"listen on {address[0]}:{address[1]}"
            raise from_bind_error(error, action, "settings.listen") from None
        self.registry = CollectorRegistry()
        self.registry.register(_Metrics(engine, tables))
        ProcessCollector(registry=self.registry)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        self.tables.close()

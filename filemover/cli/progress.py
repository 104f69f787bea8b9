"""Progress bars for `once` on a terminal."""

import threading
from collections.abc import Mapping

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TransferSpeedColumn

from filemover.engine.rule_context import Route

_REFRESH_SECONDS = 0.2


def show_progress(finished: Mapping[Route, threading.Event]) -> None:
    """Returns when all have finished."""
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[files]}"),
        DownloadColumn(),
        TransferSpeedColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
    )
    tasks = {route: progress.add_task(route.name, total=None, files="") for route in finished}
    totals: dict[Route, tuple[int, int]] = {}
    with progress:
        while running := [route for route, event in finished.items() if not event.is_set()]:
            finished[running[0]].wait(_REFRESH_SECONDS)
            for route, task in tasks.items():
                if route.tally.bytes_read and route not in totals:
                    totals[route] = _total(route)
                files, size = totals.get(route, (0, 0))
                progress.update(
                    task,
                    visible=route in running,
                    total=max(size, route.tally.bytes_read) or None,
                    completed=route.tally.bytes_read,
                    files=f"{route.tally.outcomes.total()}/{files} files" if files else "",
                )


def _total(route: Route) -> tuple[int, int]:
    backlog = route.journal.transfers.unfinished_totals(route.id).values()
    files = route.tally.outcomes.total() + sum(files for files, _ in backlog)
    return files, route.tally.bytes_finished + sum(size for _, size in backlog)

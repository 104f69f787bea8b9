"""Progress bars for `once` on a terminal."""

import threading
from collections.abc import Mapping

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TransferSpeedColumn

from filemover.engine.rule_context import RuleContext

_REFRESH_SECONDS = 0.2


def show_progress(finished: Mapping[RuleContext, threading.Event]) -> None:
    """Show a bar for each rule, until every rule's event is set."""
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[files]}"),
        DownloadColumn(),
        TransferSpeedColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
    )
    tasks = {context: progress.add_task(context.name, total=None, files="") for context in finished}
    totals: dict[RuleContext, tuple[int, int]] = {}
    with progress:
        while running := [context for context, event in finished.items() if not event.is_set()]:
            finished[running[0]].wait(_REFRESH_SECONDS)
            for context, task in tasks.items():
                if context.stats.bytes_read and context not in totals:
                    totals[context] = _total(context)
                files, size = totals.get(context, (0, 0))
                progress.update(
                    task,
                    visible=context in running,
                    total=max(size, context.stats.bytes_read) or None,
                    completed=context.stats.bytes_read,
                    files=f"{context.stats.outcomes.total()}/{files} files" if files else "",
                )


def _total(context: RuleContext) -> tuple[int, int]:
    backlog = context.journal.transfers.unfinished_totals(context.id, context.variables).values()
    files = context.stats.outcomes.total() + sum(files for files, _ in backlog)
    return files, context.stats.bytes_finished + sum(size for _, size in backlog)

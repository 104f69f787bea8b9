"""Gives a file a later `{now}` when another file has got the same name from the same time."""

from filemover.engine.output_names import seconds_between_names
from filemover.engine.pipeline.attempt import Attempt, Failure
from filemover.errors import NameTaken
from filemover.text.templates import time_step


def _seconds_between_names(attempt: Attempt, target_id: str) -> int | None:
    context, transfer = attempt.context, attempt.transfer
    if transfer.origin == "manifest" and (
        manifest := context.targets[transfer.key].options.manifest
    ):
        return min(
            filter(None, (time_step(it.format) for it in manifest.name.fields)), default=None
        )
    return seconds_between_names(context.rule, context.targets[target_id].options)


def take_new_time(attempt: Attempt, failures: list[Failure], now: float) -> bool:
    """Give the transfer a later time, and return True, if its name is taken and it is unsent."""
    context, transfer = attempt.context, attempt.transfer
    is_fixed = transfer.resend_of or transfer.seq is not None or context.engine.fixed_now
    if attempt.deliveries or is_fixed:
        return False
    steps = [
        _seconds_between_names(attempt, target_id)
        for _, target_id, error in failures
        if isinstance(error, NameTaken) and target_id in context.targets
    ]
    if not (step := max(filter(None, steps), default=0)):
        return False
    # Each file gets a time of its own, since files that shared a time would clash again.
    is_first = not transfer.has_failed or transfer.error_step != "deliver"
    latest = max(now, context.last_new_time) if is_first else now
    new_time = (latest // step + 1) * step
    transfer.set_time(new_time)
    context.last_new_time = max(context.last_new_time, new_time)
    return True

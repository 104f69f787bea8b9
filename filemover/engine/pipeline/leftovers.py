"""Removes what an unpublished upload has left at its store."""

from filemover.backends.base import Upload
from filemover.core.delivery import Delivery
from filemover.engine.pipeline.in_place import is_fragment
from filemover.engine.rule_context import RuleContext
from filemover.errors import LoginRefused, MoverError, NeedsOperator
from filemover.rules.location import format_location


def remove(
    context: RuleContext, delivery: Delivery, upload: Upload, *, just_written: bool = False
) -> bool:
    """Return False if something may be left, which must not keep the file from being sent again."""
    try:
        with context.pool(delivery.connection).store() as store:
            if delivery.state != "partial":
                store.discard(upload)
                return True
            found = store.stat(delivery.path)
            # Since an earlier attempt, someone may have put another file there.
            is_ours = found is not None and (just_written or is_fragment(delivery, store, found))
            if found and is_ours:
                store.delete(found)
            return is_ours is not None
    except LoginRefused:
        raise
    except NeedsOperator as error:
        report(context, delivery, error)
        return False


def report(context: RuleContext, delivery: Delivery, error: MoverError) -> None:
    to = format_location(delivery.connection, delivery.path)
    context.log.warning("leftover", id=delivery.transfer, to=to, cause=error.cause)

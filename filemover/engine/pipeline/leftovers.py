"""Removes what an unpublished upload has left at its store."""

from filemover.backends.base import Upload
from filemover.core.records import Delivery
from filemover.engine.pipeline.in_place import is_fragment
from filemover.engine.rule_context import Route
from filemover.errors import LoginRefused, MoverError, NeedsOperator
from filemover.rules.location import spell


def remove(route: Route, delivery: Delivery, upload: Upload, *, just_written: bool = False) -> bool:
    """Return False if something may be left, which must not keep the file from being sent again."""
    try:
        with route.pool(delivery.connection).store() as store:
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
        report(route, delivery, error)
        return False


def report(route: Route, delivery: Delivery, error: MoverError) -> None:
    to = spell(delivery.connection, delivery.path)
    route.log.warning("leftover", id=delivery.transfer, to=to, cause=error.cause)

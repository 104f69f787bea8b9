"""Removes what an unpublished upload has left at its store."""

from filemover.backends.base import Upload
from filemover.engine.journey.in_place import is_fragment
from filemover.engine.route import Route
from filemover.errors import LoginRefused, MoverError, NeedsOperator
from filemover.journal.records import Delivery
from filemover.rules.location import spell


def remove(route: Route, delivery: Delivery, upload: Upload, *, just_written: bool = False) -> bool:
    """False if the store refuses, which must not keep the file from being sent again."""
    try:
        with route.pool(delivery.connection).store() as store:
            if delivery.state != "partial":
                store.discard(upload)
                return True
            found = store.stat(delivery.path)
            # Since an earlier attempt, someone may have put another file there.
            if found and (just_written or is_fragment(delivery, store, found)):
                store.delete(found)
    except LoginRefused:
        raise
    except NeedsOperator as error:
        report(route, delivery, error)
        return False
    return True


def report(route: Route, delivery: Delivery, error: MoverError) -> None:
    to = spell(delivery.connection, delivery.path)
    route.log.warning("leftover", id=delivery.transfer, to=to, cause=error.cause)

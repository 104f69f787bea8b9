"""The `checksum` and `marker` files that follow an output, and vouch for it."""

from collections.abc import Callable, Iterator

from filemover import names
from filemover.engine.journey.attempt import Attempt
from filemover.engine.journey.checksums import md5sum_line
from filemover.engine.journey.parcel import Load
from filemover.engine.targets import Target
from filemover.errors import NeedsOperator
from filemover.journal.records import Delivery, Role
from filemover.model import Chunks, Item
from filemover.templates import Template


class Vouchers:
    """Those of one kind, for one batch at one target."""

    def __init__(self, target: Target, role: Role, template: Template) -> None:
        self._target = target
        self._role = role
        self._template = template
        self._paths: set[str] = set()

    def loads(self, attempt: Attempt) -> Iterator[Load]:
        for output in list(attempt.deliveries.values()):
            if not self._follows(attempt, output):
                continue
            folder, name = names.split(output.path)
            text = _checksum_of(output) if self._role == "checksum" else b""
            item = Item(name, _giving(text), len(text), output.member)
            path = names.join(folder, names.confined(self._template.render(attempt.values(item))))
            if self._role == "checksum" or path not in self._paths:  # Outputs may share a marker.
                self._paths.add(path)
                yield Load(item, path, self._role)

    def _follows(self, attempt: Attempt, output: Delivery) -> bool:
        is_here = (output.destination, output.role) == (self._target.id, "output")
        if not is_here or output.state != "delivered":
            return False
        if self._role == "checksum" and output.md5 is None and attempt.transfer.accepted:
            return False
        if not attempt.transfer.outcome:
            return True
        # The source is gone. Nothing may vouch for members that never came, or for a later file.
        last = attempt.route.journal.deliveries.last_at(output.connection, output.path)
        is_its_own = self._template.uses("name") or not output.member
        return is_its_own and last is not None and last.transfer == output.transfer


def _checksum_of(delivery: Delivery) -> bytes:
    if delivery.md5 is None:
        raise NeedsOperator(
            f"the MD5 of {delivery.path} is not known",
            "write its checksum file by hand, and run filemover skip --delivered",
        )
    return md5sum_line(delivery.md5, names.split(delivery.path)[1])


def _giving(content: bytes) -> Callable[[], Chunks]:
    def give() -> Chunks:
        yield content

    return give

"""Serves metrics once the settings ask for them, and loads their libraries no sooner."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from filemover.engine.engine import Engine
from filemover.errors import ExplainedError

if TYPE_CHECKING:
    from filemover.service.metrics import Listener


class MetricsServer:
    """The listener at the address in the settings, if there is one."""

    def __init__(self, engine: Callable[[], Engine]) -> None:
        self._engine = engine
        self._listener: Listener | None = None

    def listen(self, address: tuple[str, int] | None) -> None:
        """Listen at this address, or at none. If that raises, the earlier address stays in use."""
        earlier = self._listener.address if self._listener else None
        if address == earlier:
            return
        # The old listener closes first, since the addresses may overlap, as 0.0.0.0 does.
        if self._listener:
            self._listener.close()
            self._listener = None
        if not address:
            return
        from filemover.service.metrics import Listener

        try:
            self._listener = Listener(address, self._engine)
        except ExplainedError:
            self.listen(earlier)
            raise

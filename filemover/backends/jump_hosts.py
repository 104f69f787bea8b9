"""The `via` option, which names another connection as the way to a server."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import PlainValidator

from filemover.backends.base import Connection


@dataclass(frozen=True)
class JumpHost:
    name: str
    connection: Connection


def _looked_up(value: object) -> JumpHost:
    # The loader has put the connection in the place of its name.
    if not isinstance(value, JumpHost):
        raise ValueError("expected the name of one connection; for a chain, give that one a `via`")
    return value


Via = Annotated[JumpHost, PlainValidator(_looked_up)]

"""Runs the control plane's Piccolo queries on our own connections, inside our transactions."""

from collections.abc import Sequence
from typing import Protocol

from piccolo.engine.postgres import PostgresEngine
from piccolo.querystring import QueryString

from murmur.storage.connecting import Connection


class _DialectOnly(PostgresEngine):
    """Tells Piccolo which SQL to write, and never connects."""

    def __init__(self) -> None:
        self.engine_type = "postgres"


DIALECT = _DialectOnly()


class Query(Protocol):
    @property
    def querystrings(self) -> Sequence[QueryString]: ...


async def execute(connection: Connection, query: Query) -> int:
    """Returns how many rows the query touched."""
    (compiled,) = query.querystrings
    sql, arguments = compiled.compile_string(engine_type="postgres")
    status = await connection.execute(sql, *arguments)
    return int(status.rpartition(" ")[2])

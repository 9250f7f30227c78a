"""Runs the control plane's Piccolo queries inside our transactions, and so under row security."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Protocol, TypeVar

from piccolo.engine.postgres import PostgresEngine
from piccolo.querystring import QueryString
from piccolo.table import Table

from murmur.errors import InvalidCursor
from murmur.storage.statements import Statement
from murmur.storage.transaction import Transaction, Value

T = TypeVar("T")


class _DialectOnly(PostgresEngine):
    """Tells Piccolo which SQL to write, and never connects."""

    def __init__(self) -> None:
        self.engine_type = "postgres"


DIALECT = _DialectOnly()


class Query(Protocol):
    @property
    def querystrings(self) -> Sequence[QueryString]: ...


def database_time() -> QueryString:
    """Tokens live and die by the database's clock, on which all replicas agree."""
    return QueryString("clock_timestamp()")


async def rows(tx: Transaction, shape: Callable[..., T], query: Query) -> list[T]:
    statement, values = _compiled(query)
    return await tx.rows(shape, statement, **values)


async def first(tx: Transaction, shape: Callable[..., T], query: Query) -> T | None:
    return next(iter(await rows(tx, shape, query)), None)


async def one(tx: Transaction, shape: Callable[..., T], query: Query) -> T:
    (row,) = await rows(tx, shape, query)
    return row


async def number(tx: Transaction, query: Query) -> int:
    statement, values = _compiled(query)
    return await tx.number(statement, **values)


async def run(tx: Transaction, query: Query) -> int:
    """Returns how many rows it changed."""
    statement, values = _compiled(query)
    return await tx.run(statement, **values)


async def page(
    tx: Transaction,
    shape: Callable[..., T],
    table: type[Table],
    cursor: str | None,
    most: int,
) -> list[T]:
    """A table's rows, newest first, from after the one whose id is the cursor."""
    key, created_at = table._meta.primary_key, table._meta.get_column_by_name("created_at")
    query = table.select().order_by(created_at, key, ascending=False).limit(most)
    if cursor is not None:
        statement, values = _compiled(table.select(created_at).where(key == cursor))
        found = await tx.column(datetime, statement, **values)
        if not found:
            raise InvalidCursor
        query = query.where((created_at <= found[0]) & ((created_at < found[0]) | (key < cursor)))
    return await rows(tx, shape, query)


def _compiled(query: Query) -> tuple[Statement, dict[str, Value]]:
    (compiled,) = query.querystrings
    sql, arguments = compiled.compile_string(engine_type="postgres")
    values = {f"value_{position}": value for position, value in enumerate(arguments)}
    return Statement("A Piccolo query", tuple(values), postgres=sql, sqlite=""), values

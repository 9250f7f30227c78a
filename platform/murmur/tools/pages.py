"""Pages: how much one may hold, and the cursor that leads to the next."""

import base64
import json
from collections.abc import Callable, Sequence
from typing import TypeVar

from pydantic import TypeAdapter

from murmur.errors import InvalidCursor

T = TypeVar("T")

KIB = 1024
PAGE_BYTES = 8 * KIB * KIB


def fitting(rows: Sequence[T], limit: int, estimate: Callable[[T], int]) -> Sequence[T]:
    """The leading rows within the limit and the budget; at least one, so that paging advances."""
    spent = 0
    for count, row in enumerate(rows[:limit]):
        spent += estimate(row)
        if spent > PAGE_BYTES and count > 0:
            return rows[:count]
    return rows[:limit]


def write_cursor(*position: str) -> str:
    text = json.dumps(position, separators=(",", ":"))
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def read_cursor(cursor: str, position: TypeAdapter[T]) -> T:
    try:
        padded = cursor + "=" * (-len(cursor) % 4)
        return position.validate_json(base64.b64decode(padded, altchars="-_", validate=True))
    except ValueError:
        raise InvalidCursor(
            "'cursor' takes the next_cursor of the previous page, unchanged. "
            "Leave it out to start again."
        ) from None

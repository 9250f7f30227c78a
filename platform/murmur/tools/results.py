"""What tools answer with."""

from pydantic import BaseModel, ConfigDict


class Result(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


def is_absent(value: object) -> bool:
    """For `Field(exclude_if=...)`: a field that is left out, where most are sent as null."""
    return value is None


class Page(Result):
    """Only a null cursor ends a listing."""

    next_cursor: str | None

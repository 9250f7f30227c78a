"""A message's subject, ref and intent, which travel inside the box as its first line."""

from contextlib import suppress

from pydantic import ValidationError

from murmur.envelopes.shapes import Name, Shape
from murmur.inbox.models import Intent
from murmur.tools.fields import Ref

MARK = "murmur-heading: "


class Heading(Shape):
    subject: Name | None = None
    ref: Ref | None = None
    intent: Intent | None = None


def with_heading(heading: Heading, content: str) -> str:
    """Content that could pass for a heading gets one, even an empty one."""
    if heading == Heading() and not content.startswith(MARK):
        return content
    return f"{MARK}{heading.model_dump_json(exclude_none=True)}\n{content}"


def split_heading(plaintext: str) -> tuple[Heading, str]:
    if plaintext.startswith(MARK):
        line, _, content = plaintext.removeprefix(MARK).partition("\n")
        with suppress(ValidationError):
            return Heading.model_validate_json(line), content
    return Heading(), plaintext

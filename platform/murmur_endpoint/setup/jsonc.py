"""Parses JSON with comments and trailing commas, and remembers where each part stands."""

import json
import re
from dataclasses import dataclass, field

from pydantic import JsonValue

DEEPEST = 100

_GAP = re.compile(r"(?:[ \t\r\n]++|//[^\r\n]*+|/\*.*?\*/)*+", re.DOTALL)
_CLOSERS = {"{": "}", "[": "]"}


@dataclass
class Node:
    start: int
    end: int
    value: JsonValue
    members: list["Member"] = field(default_factory=list)


@dataclass
class Member:
    """An object's entry, or an array's item."""

    key: str | int
    start: int
    node: Node
    # Where the comma after it stands.
    comma: int | None


def parse(text: str) -> Node | None:
    """None if it holds no value. Raises json.JSONDecodeError, which names the line."""
    start = _skip(text, 0)
    if start == len(text):
        return None
    root = _node(text, start, depth=0)
    if (end := _skip(text, root.end)) != len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return root


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _node(text: str, start: int, depth: int) -> Node:
    closer = _CLOSERS.get(text[start : start + 1])
    if closer is None:
        value, end = _SCALARS.raw_decode(text, start)
        return Node(start, end, value)
    if depth > DEEPEST:
        raise json.JSONDecodeError("Nested too deeply", text, start)
    members: list[Member] = []
    position = _skip(text, start + 1)
    while not text.startswith(closer, position):
        if members and members[-1].comma is None:
            raise json.JSONDecodeError(f"Expecting ',' or '{closer}'", text, position)
        key, at = _key(text, position) if closer == "}" else (len(members), position)
        node = _node(text, at, depth + 1)
        after = _skip(text, node.end)
        comma = after if text.startswith(",", after) else None
        members.append(Member(key, position, node, comma))
        position = after if comma is None else _skip(text, after + 1)
    if closer == "]":
        return Node(start, position + 1, [each.node.value for each in members], members)
    return Node(start, position + 1, {str(each.key): each.node.value for each in members}, members)


def _key(text: str, start: int) -> tuple[str, int]:
    """The key, and where its value starts."""
    if not text.startswith('"', start):
        raise json.JSONDecodeError("Expecting a key in double quotes", text, start)
    key, end = _SCALARS.raw_decode(text, start)
    if not text.startswith(":", colon := _skip(text, end)):
        raise json.JSONDecodeError("Expecting ':'", text, colon)
    return key, _skip(text, colon + 1)


_SCALARS = json.JSONDecoder()

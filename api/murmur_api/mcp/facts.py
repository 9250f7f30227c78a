"""What may be recorded of a message. A client's own words never are."""

import json

from murmur.subscriptions.subscribing import TooManySubscriptions
from murmur.tools.registry import Registry
from murmur_api.observation.record import note
from murmur_mcp.dispatch import Reply
from murmur_mcp.messages import Message

METHODS = frozenset(
    {
        "initialize",
        "notifications/cancelled",
        "notifications/initialized",
        "ping",
        "prompts/get",
        "prompts/list",
        "resources/list",
        "resources/read",
        "resources/subscribe",
        "resources/templates/list",
        "resources/unsubscribe",
        "server/discover",
        "subscriptions/listen",
        "tools/call",
        "tools/list",
    }
)


def note_message(message: Message, registry: Registry) -> None:
    method, tool = message.method, message.tool
    note(
        mcp_method=method if method is None or method in METHODS else "other",
        mcp_tool=tool if tool is None or tool in registry else "other",
    )


def note_reply(message: Message, reply: Reply) -> None:
    if reply.refusal:
        note(error_class=reply.refusal)
    # A session costs nothing, and only its subscriptions have a limit.
    if reply.refusal == TooManySubscriptions.code:
        holder = json.loads(reply.text)["error"]["data"]["holder"]
        note(session_capacity="rejected", session_capacity_scope=holder)
    elif message.method in ("resources/subscribe", "subscriptions/listen") and not reply.refusal:
        note(session_capacity="allowed")

"""The tool for writing to many agents at once."""

from murmur.broadcasts.sending import broadcast_message
from murmur.tools.tool import Tool, Trait

BROADCAST_TOOLS = [
    Tool.of(
        broadcast_message,
        "Broadcast message",
        "One message to every other active agent that matches the audience. "
        "No audience means the whole tenant.",
        Trait.CORE,
    ),
]

"""The tools behind `murmur-hook`."""

from murmur.hooks.briefing import hook_event
from murmur.hooks.watching import watch_inbox
from murmur.tools.tool import Tool, Trait

HOOK_TOOLS = [
    Tool.of(
        hook_event,
        "Hook event",
        "Register or renew a host's session, and count its unread mail.",
        Trait.IDEMPOTENT | Trait.UNLISTED,
    ),
    Tool.of(
        watch_inbox,
        "Watch inbox",
        "Keep an idle agent's lease until it has new unread mail. Marks nothing.",
        Trait.IDEMPOTENT | Trait.UNLISTED | Trait.WAITS,
    ),
]

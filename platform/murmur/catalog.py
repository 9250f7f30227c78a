"""The tools that both stores offer, in the order in which they are listed."""

from murmur.agents.tools import AGENT_TOOLS
from murmur.broadcasts.tools import BROADCAST_TOOLS
from murmur.feedback.tools import FEEDBACK_TOOLS
from murmur.guide.tools import GUIDE_TOOLS
from murmur.hooks.tools import HOOK_TOOLS
from murmur.inbox.tools import INBOX_TOOLS
from murmur.notices.tools import NOTICE_TOOLS
from murmur.tools.registry import Registry
from murmur.upgrades.tools import UPGRADE_TOOLS

CATALOG = Registry(
    [
        *AGENT_TOOLS,
        *INBOX_TOOLS,
        *BROADCAST_TOOLS,
        *NOTICE_TOOLS,
        *FEEDBACK_TOOLS,
        *UPGRADE_TOOLS,
        *GUIDE_TOOLS,
        *HOOK_TOOLS,
    ]
)

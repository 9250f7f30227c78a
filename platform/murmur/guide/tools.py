"""The tool that explains Murmur to an agent."""

from murmur.guide.sections import get_setup_guide
from murmur.tenancy.principal import EVERY_ROLE
from murmur.tools.tool import Tool, Trait

GUIDE_TOOLS = [
    Tool.of(
        get_setup_guide,
        "Get setup guide",
        "How to install, use and troubleshoot Murmur.",
        Trait.LOOKUP,
        EVERY_ROLE | {"anonymous"},
    ),
]

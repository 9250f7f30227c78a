"""The setup guide: one Markdown file for each topic, written for an agent to act on."""

from functools import cache
from pathlib import Path
from typing import Literal, get_args

from murmur.tools.arguments import Arguments
from murmur.tools.call import Call
from murmur.tools.results import Result
from murmur.version import __version__

Topic = Literal["installation", "features", "organizations", "troubleshooting"]


class GetSetupGuide(Arguments):
    topic: Literal["all", Topic] = "all"


class Section(Result):
    topic: Topic
    instructions: str


class SetupGuide(Result):
    version: str
    available_tools: list[str]
    sections: list[Section]


async def get_setup_guide(call: Call, request: GetSetupGuide) -> SetupGuide:
    return SetupGuide(
        version=__version__,
        available_tools=sorted(tool.name for tool in call.service.registry.listed(call)),
        sections=[_section(topic) for topic in get_args(Topic) if request.topic in ("all", topic)],
    )


@cache
def _section(topic: Topic) -> Section:
    path = Path(__file__).with_name("topics") / f"{topic}.md"
    return Section(topic=topic, instructions=path.read_text(encoding="utf-8"))

"""The setup guide: one Markdown file for each topic, written for an agent to act on."""

from functools import cache
from pathlib import Path
from string import Template
from typing import Literal, get_args

from murmur.tools.arguments import Arguments
from murmur.tools.call import Call
from murmur.tools.results import Result
from murmur.version import __version__

Topic = Literal[
    "installation",
    "hooks",
    "features",
    "encryption",
    "orchestration",
    "organizations",
    "troubleshooting",
]

WHEEL_NAME = f"murmur_platform-{__version__}-py3-none-any.whl"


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
        available_tools=sorted(tool.name for tool in await call.service.registry.listed(call)),
        sections=[
            Section(topic=topic, instructions=topic_text(topic, call.origin))
            for topic in get_args(Topic)
            if request.topic in ("all", topic)
        ],
    )


def topic_text(topic: Topic, origin: str | None) -> str:
    return _template(topic).substitute(origin=origin or "https://YOUR-SERVER", wheel=WHEEL_NAME)


@cache
def _template(topic: Topic) -> Template:
    path = Path(__file__).with_name("topics") / f"{topic}.md"
    return Template(path.read_text(encoding="utf-8"))

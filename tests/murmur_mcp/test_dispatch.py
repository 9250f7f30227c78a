import json

import pytest

from murmur_mcp.dispatch import Dispatcher
from murmur_mcp.messages import Message
from murmur_mcp.protocol import Protocol
from murmur_mcp.server import MurmurServer
from tests.support.replicas import ENVELOPE, MODERN


@pytest.mark.parametrize(
    "protocol", [Protocol("2025-06-18"), Protocol("2025-11-25"), Protocol(MODERN, is_modern=True)]
)
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("get_message_history", {"agent_id": "ada", "generation": 1}),
        ("list_agents", None),
        ("get_agent", {"agent_id": "nobody"}),
        ("teleport", {}),
    ],
)
async def test_the_direct_way_and_the_sdks_answer_alike(local, protocol, name, arguments):
    await local.join("ada")
    await local.send("ada", "ada", 'é "quoted" \u2028 🎉')
    message = Message("tools/call", "7", {"name": name, "arguments": arguments, "_meta": ENVELOPE})
    dispatcher = Dispatcher(MurmurServer())
    direct = await dispatcher.reply(local.new_call(), message, protocol, None)
    through_sdk = await dispatcher.reply_through_sdk(local.new_call(), message, protocol, None)
    assert json.loads(direct.text) == json.loads(through_sdk.text)
    assert "result" in json.loads(direct.text)

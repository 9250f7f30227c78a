"""Keeps the team's commands from undoing a machine's encryption, whatever a server says."""

import sys

from murmur.tenancy.stages import E2eeRequired, Stage
from murmur.tools.registry import Answer
from murmur_endpoint.choice import recorded_choice
from murmur_endpoint.clients import Client
from murmur_endpoint.variables import Surroundings

_REFUSAL = "This machine is set up for end-to-end encryption (MURMUR_E2EE=0 overrides that)"
_WARNING = "murmur: This is plaintext. Only the server vouches for it, and for who wrote it."


def is_e2ee(around: Surroundings) -> bool:
    """For every server, since one can be spelt in several ways."""
    if around.variables.e2ee is not None:
        return around.variables.e2ee
    choice = recorded_choice(around.home)
    return bool(choice and choice.e2ee_hosts)


async def without_plaintext(client: Client) -> Client:
    """It sends no text. It shows some only until the vault has seen encryption enforced."""
    # Imported here, since they would slow every command's start.
    from murmur.catalog import CATALOG
    from murmur_cli.encryption.opening import existing_vault

    async with existing_vault(None) as vault:
        stage = Stage.ENFORCED if vault and await vault.has_seen_enforcement() else Stage.BLOCKED
    refused = {tool.name for tool in CATALOG if stage not in tool.stages}
    unwarned = {tool.name for tool in CATALOG if Stage.ENFORCED not in tool.stages}

    async def answer(tool: str, arguments: dict[str, object]) -> Answer:
        if tool in refused:
            return Answer.refusing(E2eeRequired(_REFUSAL))
        if tool in unwarned:
            unwarned.clear()
            print(_WARNING, file=sys.stderr)
        return await client.answer(tool, arguments)

    return Client(answer)

"""Which vault, tenant and agent a command is about, and the files that it reads."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic import JsonValue

from murmur.envelopes.policies import MOST_POLICY_BYTES
from murmur.errors import InvalidArgument
from murmur.quoting import some_of
from murmur.storage.transaction import Transaction
from murmur_cli.failures import Usage
from murmur_endpoint.choice import recorded_choice
from murmur_endpoint.variables import Surroundings
from murmur_endpoint.vault.keyring import NoKeys, agent_ids
from murmur_endpoint.vault.location import vault_path
from murmur_endpoint.vault.vault import open_vault

# A policy may be indented, escaped once more, and saved as UTF-16.
MOST_FILE_BYTES = 8 * MOST_POLICY_BYTES


def chosen_vault(given: Path | None) -> Path:
    """The flag, else the one that setup was given, else the default."""
    around = Surroundings.of(os.environ, Path.cwd())
    choice = None if given else recorded_choice(around.home)
    return vault_path(choice.vault_path if choice else given, around)


@asynccontextmanager
async def in_vault(given: Path | None) -> AsyncIterator[Transaction]:
    """As the tenant that a proxy or a hook used last. It never makes a vault."""
    path = chosen_vault(given)
    if not path.exists():
        raise NoKeys(f"yet, and {path} does not exist")
    async with open_vault(path) as vault:
        active = await vault.active_tenant()
        if active is None:
            raise NoKeys
        async with vault.transaction(active.tenant_id) as tx:
            yield tx


async def chosen_agent(tx: Transaction, given: str | None) -> str:
    match [given] if given else await agent_ids(tx):
        case [only]:
            return only
        case []:
            raise NoKeys
        case several:
            raise Usage(f"Name the agent with --agent. This vault has {some_of(several)}.")


def json_in(path: Path) -> dict[str, JsonValue]:
    """As UTF-8 or UTF-16, with or without a mark."""
    with path.open("rb") as file:
        raw = file.read(MOST_FILE_BYTES + 1)
    if len(raw) > MOST_FILE_BYTES:
        raise InvalidArgument(f"{path} is too large. A trust policy takes at most 1 MiB.")
    try:
        value: JsonValue = json.loads(raw)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"{path} is not JSON in UTF-8: {error}. Mend it.") from None
    if not isinstance(value, dict):
        raise InvalidArgument(f"{path} must hold one JSON object. Mend it.")
    return value

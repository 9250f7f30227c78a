"""The servers under load: started here, on loopback, and stopped on leaving."""

import os
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import asyncpg
import psutil

from murmur_cli.home import Home, ServerFacts
from murmur_embedded.child import Program, running
from murmur_embedded.ports import accepts_connections, free_ports

# Any other setting could aim the load at a real database.
INHERITED_SETTINGS = ("MURMUR_TOOLS_DIR", "MURMUR_POSTGRES_BIN", "MURMUR_TEMPORAL_BIN")
ROOMY = {
    "MURMUR_MAX_MESSAGES_PER_TENANT": "10000000",
    "MURMUR_MAX_MESSAGE_BYTES_PER_TENANT": str(2**32),
    # Raised and not off, so that the counting is measured too.
    "MURMUR_RATE_LIMIT_PER_MINUTE": "10000000",
    "MURMUR_TENANT_RATE_LIMIT_PER_MINUTE": "10000000",
    "MURMUR_METRICS_TOKEN": "unused",
}


def own_environment(**variables: str) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("MURMUR_", "SENTRY_", "OTEL_")) or name in INHERITED_SETTINGS
    }
    return {**inherited, **variables}


@dataclass(frozen=True)
class Murmur:
    port: int
    token: str
    headers: dict[str, str]
    facts: ServerFacts
    start_seconds: float

    def api_process(self) -> psutil.Process:
        children = psutil.Process(self.facts.pid).children()
        (api,) = (child for child in children if "api" in child.cmdline())
        return api

    async def count(self, table: str) -> int:
        return int(await self._as_owner(f"SELECT count(*) FROM {table}") or 0)

    async def analyze(self, *tables: str) -> None:
        """What autovacuum would have done while the data grew."""
        await self._as_owner(f"VACUUM ANALYZE {', '.join(tables)}")

    async def _as_owner(self, sql: str) -> int | None:
        connection = await asyncpg.connect(self.facts.owner_database_url)
        try:
            number: int | None = await connection.fetchval(sql)
            return number
        finally:
            await connection.close()


@asynccontextmanager
async def murmur_serve(folder: Path, **variables: str) -> AsyncIterator[Murmur]:
    (port,) = free_ports(1)
    home = Home(folder / "data")
    program = Program(
        "murmur serve",
        [sys.executable, "-m", "murmur_cli", "serve", f"--port={port}", f"--data-dir={home.path}"],
        environment=own_environment(**variables),
        log=folder / "serve.log",
        stop_seconds=15,
    )
    began = time.perf_counter()
    async with running(program):
        start_seconds = time.perf_counter() - began
        facts = home.server()
        if facts is None:
            raise RuntimeError("murmur serve wrote no server.json")
        token = home.worker_token.read_text()
        headers = {
            "Authorization": f"Bearer {token}",
            "X-Murmur-Repository": "murmur/loadtests",
            "X-Murmur-Branch": "main",
            "X-Murmur-Client": "loadtests",
        }
        yield Murmur(port, token, headers, facts, start_seconds)


@asynccontextmanager
async def stock_server(folder: Path) -> AsyncIterator[int]:
    """Yields its port."""
    (port,) = free_ports(1)
    script = Path(__file__).with_name("stock_server.py")
    program = Program(
        "The stock server",
        [sys.executable, script, str(port)],
        probe=lambda: accepts_connections(port),
        log=folder / "stock.log",
    )
    async with running(program):
        yield port

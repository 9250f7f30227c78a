"""Durable, authenticated sends beside an empty tool on the stock MCP server, in one run."""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated
from uuid import uuid4

import uvloop
from cyclopts import Parameter, run, validators

from loadtests.servers import ROOMY, Murmur, murmur_serve, stock_server
from loadtests.wire import Caller, calling

CALLERS = 32
CONTENT = "x" * 200
WAKES = 200
# Time for a wait to park, and for both processes to fall idle.
IDLE_SECONDS = 0.02
# Time for the agents' lease workflows to start and go to sleep.
SETTLE_SECONDS = 6

Rounds = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=20))]
Seconds = Annotated[float, Parameter(validator=validators.Number(gt=0, lte=30))]
Action = Callable[[int, Caller], Awaitable[object]]


async def send(number: int, caller: Caller) -> None:
    await caller.call(
        "send_message",
        sender_id=f"agent-{number}",
        recipient_id=f"agent-{(number + 1) % CALLERS}",
        content=CONTENT,
        idempotency_key=str(uuid4()),
    )


async def call_empty_tool(_number: int, caller: Caller) -> None:
    await caller.call("empty")


async def drive(
    port: int, headers: dict[str, str], action: Action, seconds: float
) -> tuple[int, float]:
    """Each caller repeats the action without pause. Returns the count and the rate."""

    async def repeat(number: int, caller: Caller) -> int:
        calls = 0
        while time.perf_counter() < began + seconds:
            await action(number, caller)
            calls += 1
        return calls

    async with AsyncExitStack() as stack:
        callers = [await stack.enter_async_context(calling(port, headers)) for _ in range(CALLERS)]
        began = time.perf_counter()
        calls = sum(await asyncio.gather(*map(repeat, range(CALLERS), callers)))
        return calls, calls / (time.perf_counter() - began)


async def wake_milliseconds(murmur: Murmur) -> list[float]:
    """From the start of a send until the waiting recipient has the message."""

    async def wait(recipient: Caller) -> float:
        if CONTENT.encode() not in await recipient.call("wait_for_messages", agent_id="agent-1"):
            raise RuntimeError("the wait ended without the message")
        return time.perf_counter()

    samples = []
    async with (
        calling(murmur.port, murmur.headers) as sender,
        calling(murmur.port, murmur.headers) as recipient,
    ):
        for _ in range(WAKES):
            waiting = asyncio.create_task(wait(recipient))
            await asyncio.sleep(IDLE_SECONDS)
            began = time.perf_counter()
            await send(0, sender)
            samples.append((await waiting - began) * 1000)
    return samples


async def compare(murmur: Murmur, stock_port: int, rounds: int, seconds: float) -> None:
    """The two take turns, so that both meet the same machine. Round 0 warms them up."""
    before = await murmur.count("messages")
    acknowledged, ratios = 0, []
    for number in range(rounds + 1):
        _, stock_rate = await drive(stock_port, {}, call_empty_tool, seconds)
        sent, rate = await drive(murmur.port, murmur.headers, send, seconds)
        acknowledged += sent
        if number:
            ratios.append(rate / stock_rate)
            print(f"round {number}: {rate:,.0f} sends/s, {stock_rate:,.0f} empty calls/s")
    stored = await murmur.count("messages") - before
    if stored != acknowledged:
        raise RuntimeError(f"{acknowledged} sends were acknowledged and {stored} stored")
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(
        f"sends per empty call: {statistics.median(ratios):.2f} ({spread}); all {stored:,} stored"
    )


async def benchmark(folder: Path, rounds: int, seconds: float) -> None:
    async with murmur_serve(folder) as first:
        print(f"first start: {first.start_seconds:.1f} s")
    async with murmur_serve(folder, **ROOMY) as murmur, stock_server(folder) as stock_port:
        print(f"warm start: {murmur.start_seconds:.1f} s")
        async with calling(murmur.port, murmur.headers) as caller:
            for number in range(CALLERS):
                await caller.call("register_agent", agent_id=f"agent-{number}")
        await asyncio.sleep(SETTLE_SECONDS)
        percentiles = statistics.quantiles(await wake_milliseconds(murmur), n=100)
        print(f"send to waiter: median {percentiles[49]:.1f} ms, p95 {percentiles[94]:.1f} ms")
        await compare(murmur, stock_port, rounds, seconds)
        print(f"API process: {murmur.api_process().memory_info().rss / 1e6:.0f} MB resident")


def main(*, rounds: Rounds = 5, seconds: Seconds = 4) -> None:
    """Measure sends, waking, memory and start-up against servers of this run's own."""
    with tempfile.TemporaryDirectory(prefix="murmur-loadtests-") as folder:
        uvloop.run(benchmark(Path(folder), rounds, seconds))


if __name__ == "__main__":
    run(main)

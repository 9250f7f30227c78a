"""Slows a flood of refusals. Callers that ignore Retry-After would else keep the process busy."""

import asyncio
import time

PER_SECOND = 250
# That many seconds' worth go out at once, so an ordinary refusal is never held.
BURST_SECONDS = 1
LONGEST_HOLD_SECONDS = 1


class RefusalPacer:
    def __init__(self) -> None:
        self._next_at = 0.0

    async def hold(self) -> None:
        now = time.monotonic()
        due = max(self._next_at, now - BURST_SECONDS) + 1 / PER_SECOND
        self._next_at = min(due, now + LONGEST_HOLD_SECONDS)
        if self._next_at > now:
            await asyncio.sleep(self._next_at - now)

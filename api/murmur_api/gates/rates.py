"""Counts requests in windows of a minute."""

from collections.abc import Hashable

from cachetools import TTLCache

from murmur.clock import MINUTE, Clock
from murmur.errors import RateLimited

MOST_WINDOWS = 65_536


class _Window:
    """Changed in place, since storing it again would prolong it."""

    requests = 0


class RateLimit:
    def __init__(self, per_minute: int, whose: str, clock: Clock) -> None:
        """Zero is no limit."""
        self._per_minute = per_minute
        self._whose = whose
        self._windows = TTLCache[Hashable, _Window, int](MOST_WINDOWS, MINUTE, timer=clock)

    def count(self, key: Hashable = None) -> None:
        if not self._per_minute:
            return
        window = self._windows.get(key)
        if window is None:
            window = self._windows[key] = _Window()
        window.requests += 1
        if window.requests > self._per_minute:
            raise RateLimited(
                f"{self._whose} is over {self._per_minute} requests a minute. Wait, then retry."
            )

"""Follows the inboxes of this machine's tmux agents, to set flags and wake those without hooks."""

import asyncio
from contextlib import suppress

from murmur.hooks.models import MOST_FLAGS, Flag, Flags
from murmur_endpoint.choice import recorded_choice
from murmur_endpoint.clients import Client
from murmur_endpoint.hook.budget import WakeBudget
from murmur_endpoint.seats import Seat, Seats
from murmur_endpoint.tmux.flags import Flagpole
from murmur_endpoint.tmux.nudging import PaneGone, nudge
from murmur_endpoint.tmux.panes import Census, Pane

LOOK_SECONDS = 0.5

# By agent id.
_Live = dict[str, tuple[Seat, Pane]]


class Follower:
    def __init__(self, seats: Seats) -> None:
        self.has_panes = False
        self._seats = seats
        self._pole = Flagpole(seats.around)

    async def run(self, client: Client) -> None:
        seen = None
        while True:
            roster = self._roster()
            live = await asyncio.to_thread(self._live)
            self.has_panes = bool(live)
            woken = self._woken_by_us(live)
            if not live:
                await asyncio.to_thread(self._pole.show, [])
                await self._until_changed(roster)
            elif flags := await self._watch(client, live, woken, seen, roster):
                await asyncio.to_thread(self._act_on, flags, live, woken)
                seen = flags.digest
                continue
            seen = None

    def _live(self) -> _Live:
        census = Census(self._seats.around)
        seated = [(seat, seat.pane) for seat in self._seats.all() if seat.pane]
        live = [(seat, pane) for seat, pane in seated if census.has(pane)]
        return {seat.agent_id: (seat, pane) for seat, pane in live[:MOST_FLAGS]}

    def _woken_by_us(self, live: _Live) -> list[str]:
        choice = recorded_choice(self._seats.around.home) if live else None
        if choice is None or not choice.wake:
            return []
        hooked = {pane for seat, pane in live.values() if seat.is_hooked}
        return [agent_id for agent_id, (_, pane) in live.items() if pane not in hooked]

    async def _watch(
        self,
        client: Client,
        live: _Live,
        woken: list[str],
        seen: str | None,
        roster: int,
    ) -> Flags | None:
        """None if a seat is taken or left first."""
        watching = asyncio.create_task(
            client.call("watch_flags", Flags, agent_ids=list(live), wakeable_ids=woken, seen=seen)
        )
        changed = asyncio.create_task(self._until_changed(roster))
        try:
            await asyncio.wait([watching, changed], return_when=asyncio.FIRST_COMPLETED)
            return watching.result() if watching.done() else None
        finally:
            watching.cancel()
            changed.cancel()

    def _act_on(self, flags: Flags, live: _Live, woken: list[str]) -> None:
        shown = []
        for flag in flags.flags:
            seat, pane = live[flag.agent_id]
            if flag.state != "closed" and flag.generation == seat.generation:
                shown.append((pane.session, flag))
                if flag.agent_id in woken:
                    self._wake(seat, pane, flag)
        self._pole.show(shown)

    def _wake(self, seat: Seat, pane: Pane, flag: Flag) -> None:
        """Only between turns: during one, the keys might answer a question of the host's."""
        around = self._seats.around
        budget = WakeBudget(self._seats.path(seat.agent_id).with_suffix(".wakes"), around.variables)
        is_new = flag.newest > budget.read().woken_for_version
        if is_new and flag.state == "inactive" and not budget.seconds_until_allowed():
            budget.spend(budget.claim(), flag.newest)
            with suppress(PaneGone):
                nudge(seat.agent_id, pane, seat.model, around)

    def _roster(self) -> int:
        """Changes when a seat is taken or left, since each is renamed into the folder."""
        with suppress(OSError):
            return self._seats.folder.stat().st_mtime_ns
        return 0

    async def _until_changed(self, roster: int) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            if self._roster() != roster:
                return

"""What each of a host's five events does. None of them consumes mail."""

import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from murmur.agents.models import Closed, SessionsEnded
from murmur.clock import system_clock
from murmur.hooks.models import Briefing, Occasion
from murmur.version import __version__
from murmur_endpoint.clients import Clients
from murmur_endpoint.files import recall, save
from murmur_endpoint.hook import output
from murmur_endpoint.hook.budget import WakeBudget
from murmur_endpoint.hook.destination import client_for, server_url
from murmur_endpoint.hook.notes import LastRun, Membership, Progress, forget_old, last_run_path
from murmur_endpoint.hook.session import Session

# Without the daemon a look costs a second of start-up, so it is rare.
DEBOUNCE_ALONE_MS = 10_000


@dataclass(frozen=True)
class Events:
    """Each returns what the hook prints."""

    session: Session
    clients: Clients
    in_daemon: bool

    async def session_start(self) -> str:
        hook = self.session.hook
        forget_old(hook.around.cache, hook.flags.client)
        if hook.flags.client == "claude" and (exports := hook.around.get("CLAUDE_ENV_FILE")):
            _export(self.session.agent_id, Path(exports))
        save(self.session.progress_path, Progress())
        return await self._look("session_start")

    async def prompt(self) -> str:
        if self.session.hook.flags.wake:
            is_users = not output.WAKE.search(self.session.hook.event.prompt or "")
            WakeBudget(self.session).turn_begins(by_user=is_users)
        return "" if self._is_debounced() else await self._look("prompt")

    async def tool_use(self) -> str:
        return "" if self._is_debounced() else await self._look("tool_use")

    async def subagent_tool_use(self) -> str:
        """Keeps the parent's lease, and leaves the parent its news."""
        if self.in_daemon:
            await self._brief("tool_use", self._progress().last_notified_inbox_version)
        return ""

    async def stop(self) -> str:
        if self._membership() is None:
            return ""
        # However soon the next prompt comes, it must renew the lease and end the wait.
        save(self.session.progress_path, self._progress().model_copy(update={"last_checked_at": 0}))
        if not self.session.hook.can_wake:
            await self.end_lease()
        return ""

    async def end_lease(self) -> None:
        if membership := self._membership():
            client = await client_for(self.session, self.clients)
            await client.call(
                "end_session",
                SessionsEnded,
                agent_id=self.session.agent_id,
                expected_generation=membership.generation,
                session_key=self.session.key,
                end_default_session=True,
                reason="stop",
            )

    async def session_end(self) -> str:
        session, membership = self.session, self._membership()
        if session.hook.event.reason == "clear":
            session.bequeath()
        if membership is None:
            return ""
        for path in (session.membership_path, session.progress_path, session.wakes_path):
            path.unlink(missing_ok=True)
        client = await client_for(session, self.clients)
        await client.call(
            "close_agent",
            Closed,
            agent_id=session.agent_id,
            expected_generation=membership.generation,
            reason="session_end",
        )
        return ""

    def record_run(self, problem: str | None) -> None:
        """For `murmur doctor`."""
        hook = self.session.hook
        target = server_url(hook) or "local"
        run = LastRun(at=system_clock(), version=__version__, target=target, problem=problem)
        with suppress(OSError):
            save(last_run_path(hook.around.cache, hook.flags.client), run)

    async def _look(self, occasion: Occasion) -> str:
        path, progress = self.session.progress_path, self._progress()
        # Saved first, so that a server which hangs is not tried again at every tool call.
        progress.last_checked_at = system_clock()
        save(path, progress)
        is_first = not progress.introduced
        told = progress.last_notified_inbox_version
        briefing = await self._brief("session_start" if is_first else occasion, told)

        version = briefing.unread.inbox_version
        if is_first or version != told:
            meanwhile = self._progress()
            is_told = meanwhile.introduced and meanwhile.last_notified_inbox_version == version
            if is_told and occasion == "tool_use":
                # By the hook of a parallel tool call.
                return ""
            progress.last_notified_inbox_version, progress.introduced = version, True
            save(path, progress)
        if is_first:
            self.record_run(None)
        return output.announcement(self.session, briefing, is_first=is_first)

    async def _brief(self, occasion: Occasion, after_sequence: int) -> Briefing:
        client = await client_for(self.session, self.clients)
        briefing = await client.call(
            "hook_event",
            Briefing,
            event=occasion,
            after_sequence=after_sequence,
            **self.session.registration(),
        )
        membership = Membership(generation=briefing.generation)
        if recall(self.session.membership_path, Membership) != membership:
            save(self.session.membership_path, membership)
        return briefing

    def _is_debounced(self) -> bool:
        debounce = self.session.hook.around.variables.hook_debounce_ms
        if debounce is None:
            debounce = 0 if self.in_daemon else DEBOUNCE_ALONE_MS
        return debounce > 0 and 0 <= system_clock() - self._progress().last_checked_at < debounce

    def _progress(self) -> Progress:
        return recall(self.session.progress_path, Progress) or Progress()

    def _membership(self) -> Membership | None:
        """Without a session id, several sessions share an agent and none may end it."""
        has_id = self.session.hook.event.session_id is not None
        return recall(self.session.membership_path, Membership) if has_id else None


def _export(agent_id: str, script: Path) -> None:
    """Claude Code runs that script before each of the session's shell commands."""
    with script.open("a", encoding="utf-8", newline="\n") as file:
        file.write(f"export MURMUR_AGENT_ID={shlex.quote(agent_id)}\n")

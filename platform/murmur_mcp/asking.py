"""Asks a person over stdio. There is one client and one process, so approvals stay in memory."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from murmur.clock import SECOND
from murmur.consent.prompts import (
    Approval,
    ApprovalRequired,
    Offer,
    Prompt,
    PromptPending,
    check_approval,
    nobody_to_ask,
)
from murmur.ids import new_id
from murmur.service import Service
from murmur_mcp.forms import FormAnswer, form_request, form_withdrawal, has_forms
from murmur_mcp.messages import Message
from murmur_mcp.protocol import Protocol

# Older ones give way.
MOST_APPROVALS = 64


class Asker:
    def __init__(self, service: Service, write: Callable[[str], None]) -> None:
        self._settings = service.settings
        self._clock = service.store.clock
        self._write = write
        self._approvals: dict[str, Approval] = {}
        self._awaited: dict[str, asyncio.Future[bool]] = {}

    async def ask(self, message: Message, protocol: Protocol, prompt: Prompt) -> None:
        if not has_forms(protocol.client_capabilities):
            await nobody_to_ask(prompt)
        answer = (
            FormAnswer.in_repetition(message) if protocol.is_modern else await self._show(prompt)
        )
        if answer is None:
            raise ApprovalRequired(self._offer(prompt))
        spent = self._approvals.pop(answer.approval_id, None)
        check_approval(prompt, spent, self._clock(), self._settings, is_accepted=answer.is_accepted)

    def take_answer(self, response: Message) -> None:
        answer = FormAnswer.in_response(response)
        if answer and (awaited := self._awaited.get(answer.approval_id)) and not awaited.done():
            awaited.set_result(answer.is_accepted)

    async def _show(self, prompt: Prompt) -> FormAnswer:
        if self._awaited:
            raise PromptPending(self._settings)
        offer = self._offer(prompt)
        self._awaited[offer.approval_id] = awaited = asyncio.Future[bool]()
        self._write(form_request(offer))
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._settings.approval_seconds):
                    return FormAnswer(offer.approval_id, await awaited)
            return FormAnswer(offer.approval_id, is_accepted=False)
        finally:
            self._awaited.clear()
            if awaited.cancelled():
                self._write(form_withdrawal(offer))

    def _offer(self, prompt: Prompt) -> Offer:
        if len(self._approvals) >= MOST_APPROVALS:
            del self._approvals[next(iter(self._approvals))]
        offer = Offer(prompt, new_id(), self._clock() + self._settings.approval_seconds * SECOND)
        self._approvals[offer.approval_id] = Approval(prompt.request_digest, offer.expires_at)
        return offer

"""Asks a person through their MCP host: mid-call in 2025, and by a repeated call in 2026."""

from dataclasses import dataclass

from murmur.consent import approvals
from murmur.consent.prompts import (
    ApprovalRequired,
    Prompt,
    nobody_to_ask,
)
from murmur.tools.call import Call
from murmur_api.exchange import Exchange
from murmur_api.mcp.abandonment import abandoning_topics, unless_abandoned
from murmur_api.mcp.connections import Claims
from murmur_mcp.forms import FormAnswer, form_request, form_withdrawal, has_forms
from murmur_mcp.messages import Message
from murmur_mcp.protocol import Protocol


@dataclass(frozen=True, slots=True)
class Elicitation:
    exchange: Exchange
    call: Call
    message: Message
    protocol: Protocol
    claims: Claims | None

    async def ask(self, prompt: Prompt) -> None:
        if self.protocol.is_modern and has_forms(self.protocol.client_capabilities):
            await self._by_repetition(prompt)
        elif self.claims and self.claims.has_forms and self.exchange.accepts_streams:
            await self._mid_call(prompt, self.claims.jti)
        else:
            await nobody_to_ask(prompt)

    async def _by_repetition(self, prompt: Prompt) -> None:
        answer = FormAnswer.in_repetition(self.message)
        if answer is None:
            raise ApprovalRequired(await approvals.offer(self.call, prompt))
        await approvals.spend(self.call, prompt, answer.approval_id, is_accepted=answer.is_accepted)

    async def _mid_call(self, prompt: Prompt, connection_id: str) -> None:
        offer = await approvals.offer(self.call, prompt)
        await self.exchange.event(form_request(offer))
        topics = abandoning_topics(connection_id, self.message.request_id)
        answering = approvals.await_answer(self.call, offer.approval_id)
        answer = await unless_abandoned(answering, self.exchange, self.call, topics)
        if answer is None:
            await self.exchange.event(form_withdrawal(offer))
        await approvals.spend(self.call, prompt, offer.approval_id, is_accepted=bool(answer))


async def take_answer(call: Call, response: Message) -> None:
    if answer := FormAnswer.in_response(response):
        await approvals.record_answer(call, answer.approval_id, is_accepted=answer.is_accepted)

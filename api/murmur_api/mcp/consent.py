"""Asks a person through their MCP host: mid-call in 2025, and by a repeated call in 2026."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import JsonValue

from murmur.consent import approvals
from murmur.consent.prompts import (
    CONFIRMATION_PREFIX,
    ApprovalRequired,
    Offer,
    Prompt,
    nobody_to_ask,
)
from murmur.tools.call import Call
from murmur_api.exchange import Exchange
from murmur_api.mcp.abandonment import abandoning_topics, unless_abandoned
from murmur_api.mcp.connections import Claims
from murmur_mcp.dispatch import Reply
from murmur_mcp.messages import Message, encode
from murmur_mcp.protocol import Protocol

FIELD = "confirmation"
ELICIT = "elicitation/create"
# Of our own requests' ids, which bring the approval's id back to any replica.
ID_PREFIX = "approval-"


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
        approval_id = self.message.params.get("requestState")
        answers = self.message.params.get("inputResponses")
        if approval_id is None and not answers:
            raise ApprovalRequired(await approvals.offer(self.call, prompt))
        answer = answers.get(FIELD) if isinstance(answers, dict) else None
        is_accepted = _accepts(answer, str(approval_id))
        await approvals.spend(self.call, prompt, str(approval_id), is_accepted=is_accepted)

    async def _mid_call(self, prompt: Prompt, connection_id: str) -> None:
        offer = await approvals.offer(self.call, prompt)
        request_id = f"{ID_PREFIX}{offer.approval_id}"
        await self.exchange.event(encode(id=request_id, method=ELICIT, params=_form(offer)))
        topics = abandoning_topics(connection_id, self.message.request_id)
        answering = approvals.await_answer(self.call, offer.approval_id)
        answer = await unless_abandoned(answering, self.exchange, self.call, topics)
        if answer is None:
            # The host can take its form down.
            withdrawal = encode(method="notifications/cancelled", params={"requestId": request_id})
            await self.exchange.event(withdrawal)
        await approvals.spend(self.call, prompt, offer.approval_id, is_accepted=bool(answer))


def has_forms(capabilities: object) -> bool:
    """An empty capability means forms, as it did before there were other modes."""
    modes = capabilities.get("elicitation") if isinstance(capabilities, Mapping) else None
    return isinstance(modes, Mapping) and (not modes or modes.get("form") is not None)


def input_required(message: Message, offer: Offer) -> Reply:
    result = {
        "resultType": "input_required",
        "inputRequests": {FIELD: {"method": ELICIT, "params": _form(offer)}},
        "requestState": offer.approval_id,
    }
    return Reply(encode(id=message.request_id, result=result))


async def take_answer(call: Call, response: Message) -> None:
    if isinstance(response.answers, str) and response.answers.startswith(ID_PREFIX):
        approval_id = response.answers.removeprefix(ID_PREFIX)
        is_accepted = _accepts(response.params, approval_id)
        await approvals.record_answer(call, approval_id, is_accepted=is_accepted)


def _accepts(answer: JsonValue, approval_id: str) -> bool:
    return (
        isinstance(answer, dict)
        and answer.get("action") == "accept"
        and answer.get("content") == {FIELD: f"{CONFIRMATION_PREFIX}{approval_id}"}
    )


def _form(offer: Offer) -> dict[str, object]:
    prompt = offer.prompt
    choice = {
        "type": "string",
        "title": f"Approve {prompt.operation}",
        "enum": [offer.confirmation],
    }
    about = {"operation": prompt.operation, "request_digest": prompt.request_digest}
    return {
        "mode": "form",
        "message": prompt.message,
        "requestedSchema": {"type": "object", "properties": {FIELD: choice}, "required": [FIELD]},
        "_meta": {"murmur/human-approval": about},
    }

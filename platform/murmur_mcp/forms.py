"""A prompt as an MCP form: sent mid-call in 2025, and answered by a repeated call in 2026."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from pydantic import JsonValue

from murmur.consent.prompts import CONFIRMATION_PREFIX, Offer
from murmur_mcp.dispatch import Reply
from murmur_mcp.messages import Message, encode

FIELD = "confirmation"
ELICIT = "elicitation/create"
# Of our own requests' ids, which bring the approval's id back to any replica.
ID_PREFIX = "approval-"


@dataclass(frozen=True, slots=True)
class FormAnswer:
    approval_id: str
    is_accepted: bool

    @classmethod
    def in_response(cls, response: Message) -> Self | None:
        if isinstance(response.answers, str) and response.answers.startswith(ID_PREFIX):
            return cls._of(response.answers.removeprefix(ID_PREFIX), response.params)
        return None

    @classmethod
    def in_repetition(cls, request: Message) -> Self | None:
        """None for the first of the two calls."""
        approval_id = request.params.get("requestState")
        answers = request.params.get("inputResponses")
        if approval_id is None and not answers:
            return None
        return cls._of(str(approval_id), answers.get(FIELD) if isinstance(answers, dict) else None)

    @classmethod
    def _of(cls, approval_id: str, answer: JsonValue) -> Self:
        is_accepted = (
            isinstance(answer, dict)
            and answer.get("action") == "accept"
            and answer.get("content") == {FIELD: f"{CONFIRMATION_PREFIX}{approval_id}"}
        )
        return cls(approval_id, is_accepted)


def has_forms(capabilities: object) -> bool:
    """An empty capability means forms, as it did before there were other modes."""
    modes = capabilities.get("elicitation") if isinstance(capabilities, Mapping) else None
    return isinstance(modes, Mapping) and (not modes or modes.get("form") is not None)


def form_request(offer: Offer) -> str:
    return encode(id=f"{ID_PREFIX}{offer.approval_id}", method=ELICIT, params=_form(offer))


def form_withdrawal(offer: Offer) -> str:
    """The host can take its form down."""
    params = {"requestId": f"{ID_PREFIX}{offer.approval_id}"}
    return encode(method="notifications/cancelled", params=params)


def input_required(message: Message, offer: Offer) -> Reply:
    result = {
        "resultType": "input_required",
        "inputRequests": {FIELD: {"method": ELICIT, "params": _form(offer)}},
        "requestState": offer.approval_id,
    }
    return Reply(encode(id=message.request_id, result=result))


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

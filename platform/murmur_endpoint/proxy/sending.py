"""One sealed message: claim, check, seal, save, put. A retry resumes wherever the last stopped."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from murmur.agents.errors import AgentClosed, UnknownAgent
from murmur.agents.models import Duration, FoundAgent, State
from murmur.e2ee.models import Claim, OrchestratorClaim, Put
from murmur.envelopes.header import Header, delivery_key
from murmur.envelopes.keys import require
from murmur.errors import MurmurError
from murmur.ids import new_id
from murmur.inbox.models import SendMessage
from murmur.orchestrators.models import AskOrchestrator, Orchestrator
from murmur.threads.circle import ThreadNotFound
from murmur.threads.models import Replied, Reply
from murmur.tools.call import Call
from murmur.tools.registry import UnknownTool
from murmur.tools.results import Result
from murmur_endpoint.clients import Refused
from murmur_endpoint.proxy.link import Link
from murmur_endpoint.proxy.models import AskedSealed, SentSealed, VerifiedMessage
from murmur_endpoint.proxy.outbox import Draft, Entry, correspondents
from murmur_endpoint.proxy.publishing import Publisher
from murmur_endpoint.proxy.sealer import Parcel, Route, seal_into_outbox, vet
from murmur_endpoint.vault.trust import Mode, Untrusted, is_known, still_trusts_recipient

Claiming = Callable[[], Awaitable[Route]]


class _Receipt(Result):
    """Answers a retry, which brings the text again."""

    header: Header
    sequence: int
    verification_mode: Mode
    orchestrator: Orchestrator | None
    recipient_state: State
    recipient_last_seen_at: str
    retention_days: Duration
    duplicate: bool

    def result(self, draft: Draft) -> dict[str, object]:
        mode = self.verification_mode
        message = VerifiedMessage.of(self.header, self.sequence, draft.plaintext, mode)
        return {**dict(self), "status": "stored", "message": message}


@dataclass(frozen=True)
class Sending:
    link: Link
    publisher: Publisher

    async def send_message(self, call: Call, request: SendMessage) -> SentSealed:
        recipient_id = request.recipient_id
        draft = Draft.of("message", request, recipient_id, call.context)

        async def claiming() -> Route:
            await self._require_known(recipient_id)
            claim = await self.link.call(
                "claim_encryption_prekey", Claim, recipient_id=recipient_id, **draft.claiming
            )
            return Route(claim, recipient_id)

        return SentSealed.model_validate((await self._send(draft, claiming)).result(draft))

    async def ask_orchestrator(self, call: Call, request: AskOrchestrator) -> AskedSealed:
        if (await self.link.enforced()).caller_authority == "orchestrator":
            raise UnknownTool("ask_orchestrator", "An orchestrator asks its user instead.")
        draft = Draft.of("message", request, None, call.context)

        async def claiming() -> Route:
            found = await self.link.call(
                "claim_orchestrator_prekey", OrchestratorClaim, **draft.claiming
            )
            return Route(found.claim, found.orchestrator.agent_id, found.orchestrator)

        return AskedSealed.model_validate((await self._send(draft, claiming)).result(draft))

    async def reply(self, call: Call, request: Reply) -> Replied:
        """The vault says who is in the thread. The server could add anyone."""
        await self.link.enforced()
        async with self.link.transaction() as tx:
            known = await correspondents(tx, request.agent_id, request.thread_id)
        if not known:
            raise ThreadNotFound(request.thread_id)
        key, sent, refusals = request.idempotency_key or new_id(), [], []
        for recipient_id in [each for each in known if each != request.agent_id] or known:
            copy = SendMessage(
                sender_id=request.agent_id,
                recipient_id=recipient_id,
                content=request.content,
                intent="fyi" if request.fyi else None,
                thread_id=request.thread_id,
                idempotency_key=delivery_key(f"reply:{key}", recipient_id),
            )
            try:
                sent.append((await self.send_message(call, copy)).message)
            except MurmurError as error:
                refusals.append(error)
        reached = [message.recipient_id for message in sent]
        for refusal in refusals:
            code = str(refusal.payload()["code"])
            if not sent or code not in (AgentClosed.code, UnknownAgent.code):
                raise Refused(code, refusal.message, sent_to=[*reached], idempotency_key=key)
        return Replied(message_id=sent[0].message_id, recipients=reached)

    async def _require_known(self, recipient_id: str) -> None:
        """Before the claim, which would use up one of the recipient's prekeys for nothing."""
        if self.link.on_first_use:
            return
        async with self.link.transaction() as tx:
            if await is_known(tx, recipient_id):
                return
        # A misspelt id deserves its own error.
        await self.link.call("get_agent", FoundAgent, agent_id=recipient_id)
        raise Untrusted(recipient_id)

    async def _send(self, draft: Draft, claiming: Claiming) -> _Receipt:
        async def attempt(is_second: bool) -> _Receipt:
            await self.link.enforced()
            async with self.link.transaction() as tx:
                saved = _saved(await draft.find(tx))
                is_stale = isinstance(saved, Parcel) and (
                    is_second or not await still_trusts_recipient(tx, saved.envelope.header)
                )
            if saved is None or is_stale:
                saved = await self._seal(draft, await claiming(), saved)
            return await self._put(draft, saved)

        return await self.publisher.sending(draft.sender_id, attempt)

    async def _seal(
        self, draft: Draft, route: Route, stale: Parcel | _Receipt | None
    ) -> Parcel | _Receipt:
        authority = (await self.link.enforced()).caller_authority
        async with self.link.transaction() as tx:
            entry = await draft.find(tx)
            if (saved := _saved(entry)) and saved != stale:
                # A concurrent retry has got further.
                return saved
            mode = await vet(tx, route, authority, on_first_use=self.link.on_first_use)
            return await seal_into_outbox(tx, draft, route, mode, entry)

    async def _put(self, draft: Draft, saved: Parcel | _Receipt) -> _Receipt:
        if isinstance(saved, _Receipt):
            return saved.model_copy(update={"duplicate": True})
        put = await self.link.call("put_encrypted_message", Put, **saved.arguments())
        require(put.message.envelope == saved.envelope, "The server stored another envelope.")
        receipt = _Receipt(
            header=saved.envelope.header,
            sequence=put.message.tenant_sequence,
            verification_mode=saved.verification_mode,
            orchestrator=saved.orchestrator,
            recipient_state=put.recipient_state,
            recipient_last_seen_at=put.recipient_last_seen_at,
            retention_days=put.retention_days,
            duplicate=put.duplicate,
        )
        async with self.link.transaction() as tx:
            await draft.settle(tx, receipt.model_dump_json())
        return receipt


def _saved(entry: Entry) -> Parcel | _Receipt | None:
    if entry.receipt:
        return _Receipt.model_validate_json(entry.receipt)
    return entry.pending_as(Parcel)

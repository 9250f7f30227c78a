"""Arguments and results of the operators' tools."""

from pydantic import Field

from murmur.credentials.models import NewToken
from murmur.feedback.models import Submission
from murmur.signup.models import Tenant
from murmur.tenancy.fields import Moment
from murmur.tools.arguments import Arguments
from murmur.tools.fields import Uuid
from murmur.tools.results import Result


class _OperatorToken(Result):
    token_id: str
    key_id: str
    name: str
    expires_at: Moment | None


class IssuedOperatorToken(_OperatorToken):
    secret: str = Field(repr=False)


class ListedOperatorToken(_OperatorToken):
    created_at: Moment
    last_used_at: Moment | None
    revoked_at: Moment | None


class IssuedToOperator(Result):
    token: IssuedOperatorToken


class OperatorTokenPage(Result):
    tokens: list[ListedOperatorToken]
    next_cursor: str | None


class TenantPage(Result):
    tenants: list[Tenant]
    next_cursor: str | None


class MintTenantAdminToken(NewToken):
    tenant_id: Uuid


class ChosenTenant(Arguments):
    tenant_id: Uuid


class Changed(Result):
    changed: bool


class TenantSubmission(Submission):
    tenant_id: str


class FeedbackPage(Result):
    submissions: list[TenantSubmission]
    next_cursor: str | None

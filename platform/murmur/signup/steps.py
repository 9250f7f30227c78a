"""The steps of a new tenant, which its Signup workflow follows."""

from typing import Literal

from murmur.storage.statements import Statements
from murmur.storage.transaction import Transaction

SQL = Statements(__file__, "signup.sql")

# The database itself notes the first, as it authenticates.
Step = Literal["owner_token_used", "worker_token_made", "first_agent"]


async def reach_step(tx: Transaction, step: Step) -> None:
    if tx.has_workflows:
        await tx.run(SQL.reach_step, step=step)

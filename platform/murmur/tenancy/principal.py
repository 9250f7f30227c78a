"""Who a credential says its bearer is."""

from dataclasses import dataclass
from typing import Literal

Role = Literal["agent", "tenant_admin", "orchestrator", "operator", "anonymous"]
Authority = Literal["peer", "orchestrator"]

TENANT_ROLES: frozenset[Role] = frozenset({"agent", "tenant_admin", "orchestrator"})
EVERY_ROLE: frozenset[Role] = TENANT_ROLES | {"operator"}


@dataclass(frozen=True, slots=True)
class Principal:
    role: Role
    tenant_id: str
    # The person, who owns the identities that the credential registers.
    personal_id: str
    # The credential and its rotations.
    lineage_id: str
    # The only id that an orchestrator may act as.
    agent_id: str | None = None

    @property
    def authority(self) -> Authority:
        return "orchestrator" if self.role == "orchestrator" else "peer"

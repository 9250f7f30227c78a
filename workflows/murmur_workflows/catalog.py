"""Every workflow, for the worker and for replaying saved histories."""

from murmur_workflows.breakglass import BreakGlass
from murmur_workflows.broadcast import Broadcast
from murmur_workflows.cutover import E2eeCutover
from murmur_workflows.lease import AgentLease
from murmur_workflows.retention import Retention
from murmur_workflows.rotation import TokenRotation
from murmur_workflows.signup import Signup

WORKFLOWS: list[type] = [
    AgentLease,
    Broadcast,
    Retention,
    Signup,
    TokenRotation,
    E2eeCutover,
    BreakGlass,
]

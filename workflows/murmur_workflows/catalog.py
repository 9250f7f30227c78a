"""Every workflow, for the worker and for replaying saved histories."""

from murmur_workflows.broadcast import Broadcast
from murmur_workflows.lease import AgentLease
from murmur_workflows.retention import Retention

WORKFLOWS: list[type] = [AgentLease, Broadcast, Retention]

"""A server's tools. They are apart, so that local mode loads none of the control plane."""

from murmur.audit.tools import AUDIT_TOOLS
from murmur.catalog import CATALOG
from murmur.credentials.tools import CREDENTIAL_TOOLS
from murmur.operators.tools import OPERATOR_TOOLS
from murmur.orchestrators.tools import ORCHESTRATOR_TOOLS
from murmur.tools.registry import Registry

HOSTED_CATALOG = Registry(
    [*CATALOG, *ORCHESTRATOR_TOOLS, *CREDENTIAL_TOOLS, *AUDIT_TOOLS, *OPERATOR_TOOLS]
)

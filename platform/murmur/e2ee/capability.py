"""What a proxy must know before it speaks."""

from murmur.e2ee.models import Capability
from murmur.envelopes.canonical import PROTOCOL
from murmur.envelopes.certificates import ONE_TIME_PREKEYS
from murmur.envelopes.shapes import LARGEST_BUCKET, TAG_BYTES
from murmur.tools.arguments import Arguments
from murmur.tools.call import Call

WIRE_VERSION = 1


async def get_e2ee_capability(call: Call, request: Arguments) -> Capability:
    async with call.transaction() as tx:
        return Capability(
            state=tx.stage.state,
            tenant_id=tx.tenant_id,
            caller_authority=call.principal.authority,
            protocol=PROTOCOL,
            wire_version=WIRE_VERSION,
            max_ciphertext_bytes=LARGEST_BUCKET + TAG_BYTES,
            max_one_time_prekeys=ONE_TIME_PREKEYS,
        )

"""Where a hook's calls go."""

from murmur.errors import Misconfigured
from murmur_endpoint.clients import Client, Clients
from murmur_endpoint.hook.invocation import Invocation
from murmur_endpoint.hook.session import Session
from murmur_endpoint.stores import local_store
from murmur_endpoint.urls import endpoint_url


class TokenMissing(Misconfigured):
    def __init__(self) -> None:
        super().__init__(
            "MURMUR_API_TOKEN is unset, so this session is not on Murmur. "
            "Export it and restart, or run `murmur doctor`."
        )


def server_url(hook: Invocation) -> str | None:
    """None for the local store. Without a flag: MURMUR_MCP_URL, else what setup chose."""
    if hook.flags.local:
        return None
    if url := hook.flags.url or hook.around.variables.mcp_url:
        return endpoint_url(url)
    # Imported here, since the hooks that setup writes never come this far.
    from murmur_endpoint.choice import recorded_choice

    choice = recorded_choice(hook.around.home)
    return endpoint_url(choice.url) if choice and choice.url else None


async def client_for(session: Session, clients: Clients) -> Client:
    around = session.hook.around
    if (url := server_url(session.hook)) is None:
        return await clients.local(
            local_store(around, session.anchor.checkout.main_worktree), around
        )
    if around.variables.api_token is None:
        raise TokenMissing
    return await clients.hosted(url, around.variables.api_token)

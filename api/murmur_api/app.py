"""The Litestar application. Tests and production build the same one."""

from litestar import Litestar, asgi
from litestar.config.cors import CORSConfig
from litestar.types import Receive, Scope, Send

from murmur.service import Service
from murmur.storage.postgres import PostgresStore
from murmur.tenancy.authentication import Authenticator, signing_key
from murmur_api.downloads import download_routes
from murmur_api.mcp.anonymous import AnonymousEndpoint
from murmur_api.mcp.connections import ConnectionIds
from murmur_api.mcp.endpoint import Endpoint
from murmur_api.origins import Origins
from murmur_api.refusals import respond_to_failure
from murmur_api.status import status_routes


async def create_app(service: Service, store: PostgresStore) -> Litestar:
    settings = service.settings
    origins = Origins(settings)
    connection_ids = ConnectionIds(await signing_key(store), settings, store.clock)
    endpoint = Endpoint(service, origins, Authenticator(store), connection_ids)

    @asgi("/mcp", copy_scope=False)
    async def mcp(scope: Scope, receive: Receive, send: Send) -> None:
        await endpoint.serve(scope, receive, send)

    anonymous = AnonymousEndpoint(service, origins)

    @asgi("/setup/mcp", copy_scope=False)
    async def setup_mcp(scope: Scope, receive: Receive, send: Send) -> None:
        await anonymous.serve(scope, receive, send)

    cors = CORSConfig(
        allow_origins=list(settings.allowed_origins),
        expose_headers=["Mcp-Session-Id", "WWW-Authenticate"],
    )
    return Litestar(
        route_handlers=[
            mcp,
            setup_mcp,
            *status_routes(settings, origins),
            *download_routes(origins),
        ],
        exception_handlers={Exception: respond_to_failure},
        cors_config=cors if settings.allowed_origins else None,
        openapi_config=None,
        logging_config=None,
        debug=False,
    )

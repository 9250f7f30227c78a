"""Where a connector learns how to authorize: RFC 9728 and RFC 8414."""

from litestar import Request, get
from litestar.datastructures import State
from litestar.handlers import HTTPRouteHandler

from murmur.connectors.codes import SCOPE
from murmur_api.gates.entrance import RESOURCE_METADATA
from murmur_api.gates.origins import Origins
from murmur_api.oauth.terms import AUTHORIZE, TOKEN, issuer_of, resource_of


def metadata_routes(origins: Origins) -> list[HTTPRouteHandler]:
    @get([RESOURCE_METADATA, f"{RESOURCE_METADATA}/mcp"])
    async def protected_resource(request: Request[object, object, State]) -> dict[str, object]:
        issuer = issuer_of(origins, request.headers)
        return {
            "resource": resource_of(issuer),
            "resource_name": "Murmur",
            "authorization_servers": [issuer],
            "scopes_supported": [SCOPE],
            "bearer_methods_supported": ["header"],
        }

    @get("/.well-known/oauth-authorization-server")
    async def authorization_server(request: Request[object, object, State]) -> dict[str, object]:
        issuer = issuer_of(origins, request.headers)
        return {
            "issuer": issuer,
            "authorization_endpoint": f"{issuer}{AUTHORIZE}",
            "token_endpoint": f"{issuer}{TOKEN}",
            "scopes_supported": [SCOPE],
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["client_secret_basic", "client_secret_post"],
            "authorization_response_iss_parameter_supported": True,
        }

    return [protected_resource, authorization_server]

"""Routes that need no credential."""

from litestar import Request, get
from litestar.datastructures import State
from litestar.handlers import HTTPRouteHandler

from murmur.revision import build_revision
from murmur.settings import Settings
from murmur.version import __version__
from murmur_api.origins import Origins

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"


def status_routes(settings: Settings, origins: Origins) -> list[HTTPRouteHandler]:
    revision = settings.release_revision or build_revision()

    @get("/health")
    async def health() -> dict[str, str]:
        return {"service": "murmur", "status": "ok"}

    @get("/version")
    async def version() -> dict[str, str]:
        return {"version": __version__, "revision": revision}

    @get([RESOURCE_METADATA, f"{RESOURCE_METADATA}/mcp"])
    async def protected_resource(request: Request[object, object, State]) -> dict[str, object]:
        origin = origins.require_own(request.headers)
        return {
            "resource": f"{origin}/mcp",
            "resource_name": "Murmur",
            "scopes_supported": ["murmur"],
            "bearer_methods_supported": ["header"],
        }

    return [health, version, protected_resource]

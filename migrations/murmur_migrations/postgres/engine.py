"""The module that PICCOLO_CONF names."""

from piccolo.engine.postgres import PostgresEngine


class DeferredEngine(PostgresEngine):
    """Piccolo connects when an engine is made. This one waits to be told where."""

    async def check_version(self) -> None:
        return None


DB = DeferredEngine(config={}, extensions=())

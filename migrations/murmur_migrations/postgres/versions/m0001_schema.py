"""Tenants and tokens, agents and all that they store, the outbox, and row security."""

from piccolo.apps.migrations.auto.migration_manager import MigrationManager

from murmur_migrations.postgres.scripts import from_scripts

ID = "0001_schema"


async def forwards() -> MigrationManager:
    return from_scripts(ID)

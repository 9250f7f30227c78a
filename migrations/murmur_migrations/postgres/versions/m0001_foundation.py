"""Tenants and tokens, agents and their mail, the outbox, and the row security over them."""

from piccolo.apps.migrations.auto.migration_manager import MigrationManager

from murmur_migrations.postgres.scripts import from_scripts

ID = "0001_foundation"


async def forwards() -> MigrationManager:
    return from_scripts(ID)

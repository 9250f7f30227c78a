"""A tenant's way to end-to-end encryption, its public keys, and claims on them."""

from piccolo.apps.migrations.auto.migration_manager import MigrationManager

from murmur_migrations.postgres.scripts import from_scripts

ID = "0002_encryption"


async def forwards() -> MigrationManager:
    return from_scripts(ID)

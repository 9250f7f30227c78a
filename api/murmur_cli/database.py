"""What the database's owner does: migrating, and making the first credentials."""

import asyncio
from pathlib import Path

import asyncpg

from murmur.errors import Misconfigured
from murmur.settings import load_settings
from murmur.storage.connecting import Database
from murmur.tenancy.bootstrap import bootstrap_operator, found_tenant
from murmur.tenancy.tokens import Token
from murmur_embedded.files import write_private
from murmur_migrations.postgres import runner


def migrate() -> None:
    applied = asyncio.run(apply_migrations(_owner()))
    print(f"Applied {', '.join(applied)}." if applied else "The schema is up to date.")


def bootstrap(credentials_directory: Path | None) -> None:
    operator = asyncio.run(make_first_credentials(_owner(), credentials_directory))
    print(
        f"The tokens are in {credentials_directory}." if credentials_directory else operator.secret
    )


async def apply_migrations(owner: Database) -> list[str]:
    # Connecting first gets a failure explained in plain words.
    async with owner.session():
        try:
            return await runner.migrate(owner.url, owner.tls)
        except runner.MigrationRefused as refusal:
            raise Misconfigured(str(refusal)) from None


async def make_first_credentials(owner: Database, folder: Path | None) -> Token:
    """Returns the operator's token. With a folder, the tenant `default` is made too."""
    async with owner.session() as connection, connection.transaction():
        try:
            operator = await bootstrap_operator(connection)
        except asyncpg.UndefinedTableError:
            raise Misconfigured("The database has no schema yet. Run `murmur migrate`.") from None
        except asyncpg.InsufficientPrivilegeError:
            raise Misconfigured(f"{owner.variable} must name the database's owner.") from None
        if folder is not None:
            tenant = await found_tenant(connection, "default", "Default")
            # Before the commit, so that no crash leaves tokens that nobody holds.
            tokens = {"operator": operator, "owner": tenant.owner, "worker": tenant.worker}
            for name, token in tokens.items():
                write_private(folder / f"{name}.token", token.secret)
    return operator


def _owner() -> Database:
    return Database.named_by(load_settings(), "owner_database_url")

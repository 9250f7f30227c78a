"""What the database's owner does: migrating, and making the first credentials."""

import asyncio
from pathlib import Path

from murmur.errors import Misconfigured
from murmur.settings import load_settings
from murmur.storage.connecting import Database
from murmur.storage.postgres import direct_transaction
from murmur.tenancy.bootstrap import AlreadyBootstrapped, bootstrap_operator, found_tenant
from murmur.tenancy.tokens import Token
from murmur_embedded.files import write_private
from murmur_migrations.postgres import runner


def migrate() -> None:
    applied = asyncio.run(apply_migrations(owner_database()))
    print(f"Applied {', '.join(applied)}." if applied else "The schema is up to date.")


def bootstrap(credentials_directory: Path | None) -> None:
    operator = asyncio.run(make_first_credentials(owner_database(), credentials_directory))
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
    """Returns the operator's token. With a folder, the tenant `default` is made too.

    Tokens are drafted before the commit and named after it, so no crash loses or misplaces one.
    """
    try:
        async with direct_transaction(owner) as tx:
            operator = await bootstrap_operator(tx)
            if folder is not None:
                onboarding_seconds = load_settings().onboarding_seconds
                tenant = await found_tenant(tx, "default", "Default", onboarding_seconds)
                _draft(folder, operator=operator, owner=tenant.owner, worker=tenant.worker)
    except AlreadyBootstrapped:
        _name_drafts(folder)
        raise
    _name_drafts(folder)
    return operator


def _draft(folder: Path, **tokens: Token) -> None:
    if any(folder.glob("*.token")):
        raise Misconfigured(
            f"{folder} holds the tokens of another database, which cannot be made again. "
            "Move it aside, or choose another directory for this new database."
        )
    for name, token in tokens.items():
        write_private(folder / f"{name}.token.new", token.secret)


def _name_drafts(folder: Path | None) -> None:
    for draft in folder.glob("*.token.new") if folder else ():
        draft.rename(draft.with_suffix(""))


def owner_database() -> Database:
    return Database.named_by(load_settings(), "owner_database_url")

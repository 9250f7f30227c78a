"""Turns a folder of SQL files into a Piccolo migration."""

from pathlib import Path

from piccolo.apps.migrations.auto.migration_manager import MigrationManager

from murmur_migrations.postgres.engine import DB

APP_NAME = "murmur"


def from_scripts(migration_id: str) -> MigrationManager:
    """Run `sql/<migration_id>/*.sql` in the order of their names."""
    folder = Path(__file__).with_name("sql") / migration_id
    scripts = [path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.sql"))]

    async def run_scripts() -> None:
        # Piccolo's own `raw` takes a single statement and treats braces as placeholders.
        transaction = DB.current_transaction.get()
        if transaction is None:
            raise RuntimeError("a migration must run inside a transaction")
        for script in scripts:
            await transaction.connection.execute(script)

    manager = MigrationManager(migration_id=migration_id, app_name=APP_NAME)
    manager.add_raw(run_scripts)
    return manager

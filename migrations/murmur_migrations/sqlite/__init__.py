"""SQLite's schema steps: the SQL files here, in order. `user_version` counts those applied."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

# "MURM", which tells our files from other programs'.
APPLICATION_ID = 0x4D55524D
OLDEST_SQLITE = (3, 37)


class UnusableFile(Exception):
    """The file was left as it was, and the message says why."""


def migrate(connection: sqlite3.Connection) -> None:
    """Apply the missing steps, all or none. Several processes may do so at once."""
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise UnusableFile(f"Python has SQLite {sqlite3.sqlite_version}; 3.37 or later is needed")
    steps = sorted(Path(__file__).parent.glob("*.sql"))
    if _applied(connection, len(steps)) == len(steps):
        return
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        for step in steps[_applied(connection, len(steps)) :]:
            for statement in _statements(step.read_text(encoding="utf-8")):
                connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {len(steps)}")


def _applied(connection: sqlite3.Connection, known: int) -> int:
    application, version, objects = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION_ID and (objects or version):
        raise UnusableFile(
            "it is another program's database or an unreleased Murmur's, so move it aside or "
            "choose another path"
        )
    if version > known:
        raise UnusableFile("a newer Murmur wrote it, so upgrade this one")
    return int(version)


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit first, and so give up the write lock."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""

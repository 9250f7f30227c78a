"""One transaction interface over PostgreSQL and SQLite."""

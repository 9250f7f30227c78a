"""PostgreSQL's migrations, run by Piccolo."""

"""The `murmur` command. Each subcommand imports its code only when it runs."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, CycloptsError, Parameter, validators

from murmur.version import __version__

app = App(
    name="murmur",
    help="A durable coordination layer for AI coding agents.",
    version=__version__,
    result_action="return_value",
)

Port = Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=65535))]
Workers = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=16))]


@app.command(sort_key=1)
def serve(*, port: Port = None, data_dir: Path | None = None, workers: Workers = 1) -> None:
    """Run the whole platform, with its own PostgreSQL and Temporal unless others are named.

    Parameters
    ----------
    port
        Port to listen on. Default: PORT, else 8080.
    data_dir
        Where the data is kept. Default: MURMUR_DATA_DIR, else your data directory.
    workers
        How many API processes share the port.
    """
    from murmur_cli import serving

    serving.serve(port, data_dir, workers)


@app.command(sort_key=2)
def demo(*, url: str | None = None, data_dir: Path | None = None) -> None:
    """Have two agents trade mail through the running server.

    Parameters
    ----------
    url
        The server's /mcp endpoint, whose token is MURMUR_API_TOKEN. Default: MURMUR_MCP_URL,
        else this machine's `murmur serve`.
    data_dir
        The data directory of that `murmur serve`.
    """
    from murmur_cli import demonstration

    demonstration.demo(url, data_dir)


@app.command(sort_key=10)
def migrate() -> None:
    """Bring the schema up to date, as MURMUR_OWNER_DATABASE_URL."""
    from murmur_cli import database

    database.migrate()


@app.command(sort_key=11)
def bootstrap(*, credentials_directory: Path | None = None) -> None:
    """Make the first operator and print its token, once, as MURMUR_OWNER_DATABASE_URL.

    Parameters
    ----------
    credentials_directory
        Also make the tenant `default`, and write all three tokens here instead of printing one.
    """
    from murmur_cli import database

    database.bootstrap(credentials_directory)


@app.command(sort_key=12)
def api(*, port: Port = None, workers: Workers = 1) -> None:
    """Serve HTTP alone, against MURMUR_DATABASE_URL.

    Parameters
    ----------
    port
        Port to listen on. Default: PORT, else 8080.
    workers
        How many processes share the port.
    """
    from murmur_cli import parts

    parts.api(port, workers)


@app.command(sort_key=13)
def worker() -> None:
    """Run the workflows and the relay alone, against MURMUR_TEMPORAL_ADDRESS."""
    from murmur_cli import parts

    parts.worker()


def main() -> None:
    try:
        app(print_error=False, exit_on_error=False)
    except CycloptsError as error:
        sys.exit(f"murmur: {error} See murmur --help.")
    except Exception as error:
        from murmur_cli.failures import explain

        sys.exit(explain(error))

"""JSON logs that hold no tenant's data.

An exception's text may quote its input, and so may a library's log arguments. Both are left out:
a crash is logged as its class and its stack, and a library's line as its template.
"""

import logging
import sys
import traceback
from contextlib import suppress
from pathlib import Path

import structlog
from structlog.typing import EventDict, FilteringBoundLogger, WrappedLogger

from murmur.settings import Settings
from murmur.version import __version__

log: FilteringBoundLogger = structlog.get_logger()


def configure_logs(settings: Settings, service: str) -> None:
    if settings.log_level == "off":
        silence_logs()
        return

    def stamp(_logger: WrappedLogger, level: str, event: EventDict) -> EventDict:
        return {
            "severity": level.upper(),
            "service": service,
            "service_version": __version__,
            **event,
        }

    structlog.configure(
        processors=[
            stamp,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.JSONRenderer(),
        ],
        logger_factory=lambda *_: _Stderr(),
    )
    logging.basicConfig(handlers=[_LibraryLines()], level=logging.WARNING, force=True)


def silence_logs() -> None:
    structlog.configure(processors=[], logger_factory=structlog.ReturnLoggerFactory())
    logging.disable()


def describe(error: BaseException) -> dict[str, object]:
    """What may be logged of an exception."""
    frames = traceback.extract_tb(error.__traceback__)
    return {
        "error_class": type(error).__name__,
        "stack": [f"{Path(frame.filename).name}:{frame.lineno} {frame.name}" for frame in frames],
    }


class _Stderr:
    def info(self, line: str) -> None:
        # A log that nobody reads any more is no reason to fail a call.
        with suppress(OSError):
            sys.stderr.write(f"{line}\n")

    warning = error = info


class _LibraryLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        # asyncio appends the repr of a task, and with it the exception, on further lines.
        template = str(record.msg).partition("\n")[0]
        write = log.error if record.levelno >= logging.ERROR else log.warning
        write("library", logger=record.name, message=template, **(describe(error) if error else {}))

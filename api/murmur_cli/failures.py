"""The one place where failures become a line on stderr."""

from murmur.errors import MurmurError
from murmur_embedded.errors import EmbeddedError


def explain(error: Exception) -> str:
    """Raises the error again if it is a fault of ours, which deserves its traceback."""
    match error:
        case MurmurError() | EmbeddedError():
            return f"murmur: {error}"
        case OSError(filename=str() as path):
            return (
                f"murmur: Cannot use {path}: {error.strerror}. Mend that, or choose another path."
            )
        case ExceptionGroup():
            return explain(error.exceptions[0])
        case _:
            raise error

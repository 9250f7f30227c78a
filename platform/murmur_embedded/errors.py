"""What goes wrong with the servers that Murmur runs for itself."""


class EmbeddedError(Exception):
    """The message names the cause and the remedy."""

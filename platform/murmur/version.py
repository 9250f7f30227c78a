"""Which release this is. The hook imports it, so it imports nothing."""

__version__ = "0.1.1.0"

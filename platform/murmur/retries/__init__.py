"""Writes that answer a repeated idempotency key with their first result."""

"""Deterministic decisions and timers."""

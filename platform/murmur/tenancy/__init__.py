"""Tenants, operators and their bearer tokens."""

"""Identities, their sessions and their leases."""

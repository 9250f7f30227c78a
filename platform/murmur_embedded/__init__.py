"""Fetches and supervises PostgreSQL and Temporal."""

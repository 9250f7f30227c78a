"""Ids that mean something, and the names in an address."""

import re

SYSTEM_SENDER = "murmur"
# A person at the command line, who moves between repositories and gets no broadcasts.
HUMAN = "human:"
# A target that begins with this and a colon names a role.
ROLE = "role"
SHARED_PROJECT = "default"
LONGEST_SLUG = 64


def as_slug(text: str) -> str:
    """Empty if nothing of it can stay."""
    return re.sub(r"[^a-z0-9._-]+", "-", text.lower()).strip("._-")[:LONGEST_SLUG]


def project_named(name: str | None) -> str:
    """After a repository's last segment, or any other name that need not be a slug."""
    project = as_slug((name or "").rpartition("/")[2]) or SHARED_PROJECT
    return f"{ROLE}-project" if project == ROLE else project


def role_in(target: str) -> str | None:
    prefix, _, role = target.partition(":")
    return role if prefix == ROLE and role else None

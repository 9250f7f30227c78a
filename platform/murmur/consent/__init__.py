"""A person's approval of one administrative call."""

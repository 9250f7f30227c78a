"""The schema of each store, step by step."""

"""One process for each user, which does the hooks' work with its connections warm."""

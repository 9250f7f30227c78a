"""How a tenant comes to be, and its first steps."""

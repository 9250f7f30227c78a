"""`murmur setup` and `murmur doctor`: the coding hosts' configuration."""

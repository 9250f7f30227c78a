"""The murmur command, and the wiring of every other package."""

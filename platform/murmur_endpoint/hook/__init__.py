"""`murmur-hook`: tells a coding host's session who it is and what mail it has."""

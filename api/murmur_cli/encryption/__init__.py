"""`murmur e2ee`. None of it prompts, and only the proxy needs a server."""

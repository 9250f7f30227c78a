"""What runs on an agent's machine. The hook imports this, so it imports nothing."""

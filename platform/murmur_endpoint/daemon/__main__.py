"""How a hook starts the daemon."""

from murmur_endpoint.daemon.server import main

main()

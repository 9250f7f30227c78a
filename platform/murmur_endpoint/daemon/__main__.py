"""How a hook starts the daemon."""

from contextlib import suppress

from filelock import FileLock, Timeout

# Time for a daemon of another release to leave.
SUCCESSION_SECONDS = 3

with suppress(Timeout), FileLock("lock", timeout=SUCCESSION_SECONDS, mode=0o600):
    # Under the lock, so that of several started at once only one pays for the imports.
    from murmur_endpoint.daemon.server import main

    main()

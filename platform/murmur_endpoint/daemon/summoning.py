"""Has the daemon tend a destination, starting one if need be. The caller does not wait."""

import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from murmur_endpoint import places
from murmur_endpoint.daemon import wire
from murmur_endpoint.daemon.launching import detach, launch

PATIENCE_SECONDS = 30
RETRY_SECONDS = 0.1


def summon(environment: Mapping[str, str], destination: Mapping[str, str]) -> None:
    if sys.platform == "win32" or places.variable(environment, "MURMUR_DAEMON") == "off":
        return
    cache = {"MURMUR_CACHE_DIR": places.cache_folder(environment)}
    with suppress(OSError):
        detach(__name__, [], {**environment, **destination, **cache}, Path(os.sep))


def main() -> None:
    environment = dict(os.environ)
    event: wire.Event = (wire.TEND, None, environment, os.sep, 0, 0.0, b"")
    deadline, has_launched = time.monotonic() + PATIENCE_SECONDS, False
    while wire.hand_over(event, places.daemon_folder(environment)) is None:
        if time.monotonic() > deadline:
            return
        if not has_launched:
            launch(environment)
            has_launched = True
        time.sleep(RETRY_SECONDS)


if __name__ == "__main__":
    main()

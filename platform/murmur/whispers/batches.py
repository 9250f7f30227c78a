"""Which whispers fit in one batch, and how one is shown to a model."""

from contextlib import suppress

from murmur.quoting import as_data
from murmur.reservations.patterns import InvalidPath, Pattern
from murmur.whispers.models import Whisper

# A batch may take 4,096 bytes. The rest is for what a hook says around it, and for the nudge.
BUDGET_BYTES = 3600


def as_line(whisper: Whisper) -> str:
    return as_data(whisper.model_dump())


def urgency(whisper: Whisper, reserved: list[Pattern]) -> tuple[bool, bool]:
    """Sorts critical ones first, then those about what the listener has reserved."""
    return whisper.importance != "critical", not _touches(whisper, reserved)


def within_budget(whispers: list[Whisper]) -> list[Whisper]:
    """The leading ones. The first always fits, if need be without its last files."""
    batch: list[Whisper] = []
    room = BUDGET_BYTES
    for whisper in whispers:
        while not batch and whisper.files and _size(whisper) > room:
            whisper = whisper.model_copy(update={"files": whisper.files[:-1]})
        room -= _size(whisper)
        if room < 0 and batch:
            break
        batch.append(whisper)
    return batch


def _size(whisper: Whisper) -> int:
    return len(as_line(whisper).encode()) + 1


def _touches(whisper: Whisper, reserved: list[Pattern]) -> bool:
    for file in whisper.files if reserved else []:
        with suppress(InvalidPath):
            if any(map(Pattern.read(file).overlaps, reserved)):
                return True
    return False

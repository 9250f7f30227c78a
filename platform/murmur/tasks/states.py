"""Who may take a task from which status to which. Claiming is apart, as it alone is a race."""

from typing import Literal, get_args

from murmur.tasks.models import Status

Party = Literal["creator", "addressee", "holder", "administrator"]

HELD: tuple[Status, ...] = ("claimed", "needs_info", "blocked")
FINAL: tuple[Status, ...] = ("completed", "declined", "cancelled")
UNFINISHED: tuple[Status, ...] = ("open", *HELD)
EVERY_STATUS: tuple[Status, ...] = get_args(Status)


def who_may(current: Status, wanted: Status) -> set[Party]:
    if current in FINAL or wanted == current:
        return set()
    if wanted == "cancelled":
        return {"creator", "administrator"}
    if current == "open":
        return {"addressee"} if wanted == "declined" else set()
    return {"holder", "creator"} if wanted in ("open", "claimed") else {"holder"}


def allowed_for(parties: set[Party], current: Status) -> list[Status]:
    return [wanted for wanted in EVERY_STATUS if parties & who_may(current, wanted)]

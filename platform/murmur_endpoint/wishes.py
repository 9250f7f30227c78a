"""The `signals` settings: from the environment, else from ~/.murmur/config.yaml."""

from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from murmur.errors import Misconfigured
from murmur.whispers.models import LEAST_NUDGE_MINUTES, MOST_NUDGE_MINUTES, Wishes
from murmur_endpoint.choice import config_path, read_config, section_in
from murmur_endpoint.variables import Surroundings

SECTION = "signals"


class _Written(BaseModel):
    model_config = ConfigDict(extra="forbid")

    receive: bool = True
    nudge: bool = True
    nudge_minutes: int = Wishes.model_fields["nudge_minutes"].default


def signal_wishes(around: Surroundings) -> Wishes:
    path, variables = config_path(around.home), around.variables
    overrides = {
        "receive": variables.signals_receive,
        "nudge": variables.signals_nudge,
        "nudge_minutes": variables.signals_nudge_minutes,
    }
    written = _written(read_config(path), path).model_copy(
        update={name: value for name, value in overrides.items() if value is not None}
    )
    minutes = min(max(written.nudge_minutes, LEAST_NUDGE_MINUTES), MOST_NUDGE_MINUTES)
    return Wishes(receive=written.receive, nudge=written.nudge, nudge_minutes=minutes)


@lru_cache(maxsize=4)
def _written(text: str, path: Path) -> _Written:
    """Cached, since every hook event asks."""
    try:
        return _Written.model_validate(section_in(text, path, SECTION) or {})
    except ValidationError as error:
        key = ".".join(map(str, [SECTION, *error.errors()[0]["loc"]]))
        raise Misconfigured(
            f"{path} has a bad '{key}'. That section takes receive and nudge (on or off), "
            "and nudge_minutes (a whole number)."
        ) from None

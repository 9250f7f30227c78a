"""`murmur admin`: one administrative call, approved by the person at the terminal."""

import json
from difflib import get_close_matches
from pathlib import Path

from pydantic import JsonValue, RootModel

from murmur.errors import InvalidArgument, excerpt
from murmur_api.rest.shapes import ADMIN, Index
from murmur_cli.rest import RestClient
from murmur_cli.target import admin_token, find_url
from murmur_cli.terminal import require_terminal

MOST_BYTES = 32 * 1024

_Result = RootModel[dict[str, JsonValue]]


def admin(tool: str, arguments_file: Path | None, url: str | None) -> None:
    require_terminal("admin")
    arguments = {} if arguments_file is None else read_arguments(arguments_file)
    client = RestClient(find_url(url), admin_token())
    offered = client.read(client.send("GET", ADMIN), Index).tools
    names = [entry.name for entry in offered]
    if tool == "tools":
        _show(Index(tools=offered).model_dump())
    elif tool in names:
        _show(client.read(client.call(tool, arguments), _Result).root)
    else:
        guess = "".join(
            f" Did you mean {excerpt(near)}?" for near in get_close_matches(tool, names, 1)
        )
        raise InvalidArgument(
            f"This token has no tool '{excerpt(tool)}'.{guess} `murmur admin tools` lists them."
        )


def read_arguments(path: Path) -> dict[str, object]:
    with path.open("rb") as file:
        written = file.read(MOST_BYTES + 1)
    if len(written) > MOST_BYTES:
        raise InvalidArgument(f"{path} is over {MOST_BYTES} bytes. Put only the arguments in it.")
    try:
        # Given bytes, it also reads the BOM and the UTF-16 that Windows tools write.
        arguments = json.loads(written, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"{path} is not valid JSON in UTF-8: {error}. Correct it.") from None
    if not isinstance(arguments, dict):
        raise InvalidArgument(f'{path} must hold one JSON object, such as {{"limit": 10}}.')
    return arguments


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(pairs) != len(members := dict(pairs)):
        raise ValueError("a key is there twice")
    return members


def _show(result: object) -> None:
    # As ASCII, so that nobody's text can drive the terminal.
    print(json.dumps(result, indent=2))

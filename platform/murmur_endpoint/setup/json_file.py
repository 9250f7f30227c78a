"""A host's JSON file within a plan. It notes the containers that it makes, to unmake them later."""

import json
from pathlib import Path

from pydantic import JsonValue

from murmur_endpoint.setup.json_editor import JsonEditor, Keys
from murmur_endpoint.setup.plan import Plan, unparsable


class JsonFile(JsonEditor):
    def __init__(self, plan: Plan, path: Path) -> None:
        self._plan = plan
        self._path = path
        try:
            super().__init__(plan.read(path))
        except json.JSONDecodeError as error:
            raise unparsable(path, error) from None
        self.object_at(())

    def object_at(self, keys: Keys) -> dict[str, JsonValue]:
        """Empty if it is missing."""
        value = self.get(keys) if self.has(keys) else {}
        if not isinstance(value, dict):
            raise unparsable(self._path, f"{_named(keys)} is not an object")
        return value

    def list_at(self, keys: Keys) -> list[JsonValue]:
        value = self.get(keys) if self.has(keys) else []
        if not isinstance(value, list):
            raise unparsable(self._path, f"{_named(keys)} is not a list")
        return value

    def put(self, keys: Keys, value: JsonValue) -> None:
        for length, key in enumerate(keys):
            if not self.has(keys[:length]):
                self.set(keys[:length], [] if isinstance(key, int) else {})
                self._plan.created.add(self._mark(keys[:length]))
        self.set(keys, value)
        self._plan.write(self._path, self.text)

    def take_out(self, keys: Keys) -> None:
        self.remove(keys)
        for length in reversed(range(len(keys))):
            container = keys[:length]
            if self._mark(container) in self._plan.created and self.get(container) in ({}, []):
                self.remove(container)
                self._plan.created.remove(self._mark(container))
        self._plan.write(self._path, self.text)

    def _mark(self, keys: Keys) -> str:
        return f"{self._path}#{'.'.join(map(str, keys))}"


def _named(keys: Keys) -> str:
    return f"'{'.'.join(map(str, keys))}'" if keys else "its top level"

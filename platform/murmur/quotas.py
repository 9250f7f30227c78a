"""Limits on how many records of a kind a tenant keeps, and on their size."""

from dataclasses import dataclass

from murmur.errors import QuotaExceeded


@dataclass(frozen=True, slots=True)
class Usage:
    records: int
    bytes: int

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.records + other.records, self.bytes + other.bytes)

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(self.records - other.records, self.bytes - other.bytes)


@dataclass(frozen=True, slots=True)
class Quota:
    name: str
    records: int
    bytes: int

    def admits(self, usage: Usage, share: float = 1.0) -> bool:
        return usage.records <= self.records * share and usage.bytes <= self.bytes * share

    def check(self, usage: Usage) -> None:
        remedy = "Wait for old ones to be deleted, or ask the operator to raise it."
        if usage.records > self.records:
            raise QuotaExceeded(self.name, self.records, remedy)
        if usage.bytes > self.bytes:
            raise QuotaExceeded(f"bytes of {self.name}", self.bytes, remedy)

"""What a file system says about its connection."""

import json
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Transport:
    """What carries the calls to the namenode."""

    is_rdma: bool
    description: str
    """The ports at both ends; or, for TCP, why it is not RDMA."""

    def __str__(self) -> str:
        return self.description


@dataclass(frozen=True)
class Check:
    """One step of `verbline doctor`."""

    step: str
    status: Literal["passed", "failed", "skipped"]
    detail: str


@dataclass(frozen=True)
class Checkup:
    """The result of `verbline doctor`, for this process and its namenode."""

    checks: tuple[Check, ...]
    works: bool
    verdict: str

    @classmethod
    def from_json(cls, text: str) -> "Checkup":
        fields = json.loads(text)
        checks = tuple(Check(**check) for check in fields["checks"])
        return cls(checks, fields["works"], fields["verdict"])

    def __str__(self) -> str:
        lines = [f"{check.status:8}{check.step:21}{check.detail}" for check in self.checks]
        return "\n".join([*map(str.rstrip, lines), self.verdict])

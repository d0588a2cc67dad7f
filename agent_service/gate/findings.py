"""What the classifier reports."""

from dataclasses import dataclass
from enum import IntEnum


class Risk(IntEnum):
    """With the numbers of the proto's, so the lowest is the worst."""

    P0 = 1
    P1 = 2
    P2 = 3
    P3 = 4


@dataclass(frozen=True)
class Finding:
    risk: Risk
    rule: str
    reason: str
    # The command as it was written.
    words: str
    # Set if one of the policy's rules decided: "allow", "ask" or "deny".
    decision: str = ""


class Unreadable(Exception):
    """Code that the gate can't parse."""


class PastLimit(Exception):
    """Code that is too large or too deeply nested to judge."""

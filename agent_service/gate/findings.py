"""What the classifier reports."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum, auto


class Risk(IntEnum):
    """With the numbers of the proto's, so the lowest is the worst."""

    P0 = 1
    P1 = 2
    P2 = 3
    P3 = 4


class Harm(StrEnum):
    """What a P0 or P1 finding puts at risk, which says what could cover it. See walls.py."""

    # Nothing covers this.
    ANY = auto()
    FILES = auto()
    # A path that can't be written.
    READ_ONLY = auto()
    PROCESSES = auto()
    # The system's packages, settings and services.
    SYSTEM = auto()
    # Packages that were installed for all projects: in the sandbox's home, or its root.
    PACKAGES = auto()
    # A container engine's containers and volumes.
    ENGINE = auto()
    # The data of a server that is not a web server, or of the sandbox's own.
    SERVER = auto()
    REMOTE = auto()
    # Whatever the sandbox can reach.
    CODE = auto()


class Wall(StrEnum):
    """As in verdict.proto."""

    GATE = auto()
    STAGING = auto()
    CHECKPOINTS = auto()
    ISOLATION = auto()
    PROXY = auto()


@dataclass(frozen=True)
class Finding:
    risk: Risk
    rule: str
    # It follows "it", or the command, to make a sentence.
    reason: str
    # The command as it was written.
    words: str
    # Set if one of the policy's rules decided: "allow", "ask" or "deny".
    decision: str = ""
    harm: Harm = Harm.ANY
    wall: Wall = Wall.GATE


class Unreadable(Exception):
    """Code that the gate can't parse."""


class Unsupported(Unreadable):
    """It may well be valid."""


class PastLimit(Exception):
    """Code that is too large or too deeply nested to judge."""

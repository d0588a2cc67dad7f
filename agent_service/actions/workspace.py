"""Where the workspace is: the default working directory, and what a relative path starts from."""

from dataclasses import dataclass

from sandward.wire.boot import WORKSPACE


@dataclass
class Workspace:
    path: str = WORKSPACE


# An agent serves one sandbox. This is set from its boot line, before anything is served.
workspace = Workspace()

"""What `--dev` has found to show of the host."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from master_service.domain.paths import RESERVED, overlap, within

# A sandbox has these already.
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc")
# What a policy can't hold: a pattern, a control character, or bytes that aren't UTF-8.
_UNSAYABLE = re.compile("[*?\0-\x1f\ud800-\udfff]")


def is_system(path: str) -> bool:
    return any(within(path, each) for each in _SYSTEM)


@dataclass
class Findings:
    # These three have their links resolved.
    workspace: str
    home: str
    state: str
    read_only: set[str] = field(default_factory=set)
    copy_on_write: set[str] = field(default_factory=set)
    denied: set[str] = field(default_factory=set)
    environment: dict[str, str] = field(default_factory=dict)

    def in_workspace(self, path: str) -> bool:
        """A workload may have made what is there, so nothing there is followed."""
        return within(path, self.workspace) or within(os.path.realpath(path), self.workspace)

    def may_show(self, path: str) -> bool:
        real = os.path.realpath(path)
        return (
            os.access(real, os.R_OK)
            and not _UNSAYABLE.search(path + real)
            and not self.in_workspace(path)
            and not any(within(each, real) for each in (self.home, "/tmp"))
            and not any(overlap(one, each) for one in (path, real) for each in (*RESERVED, self.state))
        )

    def show(self, path: str) -> bool:
        if shown := self.may_show(path):
            self.read_only.update([] if is_system(path) and is_system(os.path.realpath(path)) else [path])
        return shown

    def copy(self, folder: str) -> bool:
        real = os.path.realpath(folder)
        fits = os.path.isdir(real) and not is_system(real) and not within(self.workspace, real)
        if copied := fits and self.may_show(folder):
            self.copy_on_write.add(folder)
        return copied

    def set_variable(self, name: str, value: str) -> None:
        if not re.search("[\ud800-\udfff]", value):
            self.environment[name] = value.replace("${", "$${")


def outermost(paths: Iterable[str]) -> list[str]:
    """Leaves out each path that another shows already, both by its name and where it leads."""
    kept: dict[str, str] = {}
    for path in sorted(paths, key=lambda each: (len(each), each)):
        real = os.path.realpath(path)
        named = any(within(path, each) or within(path, kept[each]) for each in kept)
        if not (named and any(within(real, each) for each in kept.values())):
            kept[path] = real
    return sorted(kept)

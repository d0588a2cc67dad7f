"""Which paths of a stage git would ignore.

Git itself says, in a scratch repository that holds only copies of the ignore files. The stage's own rules
count, since what is ignored is not applied. They can't hide a tracked file, as that is told by the host's
index.
"""

import contextlib
import os
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from master_service.adapter.host.folder import Folder
from master_service.adapter.volumes.staging.git import SECONDS, GitFailed, scratch_repository
from master_service.adapter.volumes.staging.layers import Place, is_folder
from master_service.adapter.volumes.staging.repository import Repository
from master_service.domain.changes import folders_above

_RULES = ".gitignore"
_MAX_RULES_BYTES = 256 * 1024


@dataclass(frozen=True)
class Tracked:
    # With the folders above them. None where there is no repository, so that all the host's files count.
    paths: set[str] | None
    submodules: set[str]

    @classmethod
    def in_(cls, repository: Repository | None) -> "Tracked":
        if repository is None:
            return cls(None, set())
        files, submodules = repository.tracked()
        parents = set(map(os.path.dirname, files))
        return cls(
            files | parents | {each for parent in parents for each in folders_above(parent)}, submodules
        )

    def has(self, place: Place) -> bool:
        if self.paths is None or (
            self.submodules and not self.submodules.isdisjoint(folders_above(place.path))
        ):
            return place.old is not None
        return place.path in self.paths


class Ignores:
    def __init__(self, checker: "subprocess.Popen[bytes]", root: Path, tracked: Tracked) -> None:
        self._checker, self._root, self._tracked = checker, root, tracked
        self._entered: set[str] = set()
        self._ignored_folder = "\0"

    def hides(self, place: Place) -> bool:
        """Ask in the order of a walk, of each folder before what it holds."""
        if place.path.startswith(self._ignored_folder):
            return not self._tracked.has(place)
        with contextlib.suppress(OSError):  # Without its rules, a path is only the likelier to be shown.
            if (parent := os.path.dirname(place.path)) not in self._entered:
                self._entered.add(parent)
                side = place.upper if place.upper and place.upper.status(_RULES) else place.lower
                (self._root / parent / _RULES).write_bytes(_rules(side))
            if is_folder(place.new or place.old):
                (self._root / place.path).mkdir()
        if self._tracked.has(place) or not self._matches(place.path):
            return False
        self._ignored_folder = f"{place.path}/"
        return True

    def _matches(self, path: str) -> bool:
        assert self._checker.stdin and self._checker.stdout
        answer = b""
        with contextlib.suppress(BrokenPipeError):
            self._checker.stdin.write(b"./" + os.fsencode(path) + b"\0")
            while answer.count(b"\0") < 4 and (more := self._checker.stdout.read(2**16)):
                answer += more
        if answer.count(b"\0") < 4:
            raise GitFailed("check-ignore", b"it gave no answer for " + os.fsencode(path))
        pattern = answer.split(b"\0")[2]
        return bool(pattern) and not pattern.startswith(b"!")


@contextlib.contextmanager
def ignores_in(stage: Path, repository: Repository | None, tracked: Tracked) -> Iterator[Ignores]:
    with scratch_repository(stage) as git:
        (root := Path(git.folder, repository.prefix if repository else "")).mkdir(parents=True, exist_ok=True)
        if repository:
            Path(git.folder, ".git/info").mkdir(exist_ok=True)
            _copy(repository.common_folder / "info/exclude", Path(git.folder, ".git/info/exclude"))
            for above in Path(repository.prefix).parents:
                _copy(Path(repository.top, above, _RULES), Path(git.folder, above, _RULES))
        asking = replace(git, folder=str(root), reads_users_config=True)
        arguments = asking.arguments(
            "check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching"
        )
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(**arguments, **streams, bufsize=0) as checker:  # type: ignore[call-overload]
            # A pattern can be made to take any time.
            (deadline := threading.Timer(SECONDS, checker.kill)).start()
            try:
                yield Ignores(checker, root, tracked)
            finally:
                deadline.cancel()
                checker.kill()


def _rules(folder: Folder | None, name: str = _RULES) -> bytes:
    with folder.file(name) if folder else contextlib.nullcontext() as file:
        return file.read(_MAX_RULES_BYTES) if file else b""


def _copy(source: Path, target: Path) -> None:
    with contextlib.suppress(OSError), Folder.at(str(source.parent), unlocking=False) as folder:
        target.write_bytes(_rules(folder, source.name))

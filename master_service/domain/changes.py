"""What a chat has changed in a staged workspace."""

import collections
import functools
import hashlib
import json
import posixpath
import re
import stat
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from fnmatch import fnmatchcase
from typing import NamedTuple

from sandward.wire import fields
from sandward.wire.boot import WORKSPACE
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.text import ignored_files

NO_NEW_COMMIT = "the sandbox's HEAD has no commit that the repository lacks"
# A larger file has no diff.
MAX_SHOWN_BYTES = 2**20
_MAX_PATHS, _MAX_PATHS_BYTES = 1000, 32 * 1024
_MAX_PATTERNS, _MAX_PATTERN_BYTES = 100, 512
# Why a person should look twice, the gravest first. Letter case is ignored, as some file systems do.
# A folder's own name matches too, since a link may stand there.
_CAUTIONS = {
    "git runs it, or takes commands from it": (
        r"\.git|\.git/(.+/)?(hooks(/.+)?|config[^/]*|commondir|info(/attributes)?)|\.gitattributes|\.gitmodules"
        r"|\.(husky|githooks)(/.+)?|\.pre-commit-config\.yaml|\.hg(/hgrc)?"
    ),
    "a shell, an editor or CI runs it unasked": (
        r"\.envrc|\.(bash|zsh|vim|ex)rc|\.(bash_|z)?profile|\.zshenv|\.?mise\.toml|\.gitlab-ci\.yml|jenkinsfile"
        r"|\.(vscode|idea|devcontainer|circleci|ssh|claude|cursor|github/workflows|github/actions)(/.+)?"
        r"|\.github|\.mcp\.json"
    ),
    "a build, an install or a test run executes it": (
        r"(gnu)?makefile|justfile|dockerfile|package\.json|\.(npm|yarn)rc[^/]*|setup\.py|pyproject\.toml|conftest\.py"
        r"|tox\.ini|noxfile\.py|[^/]+\.pth|(site|user)customize\.py|build\.rs|\.cargo(/config[^/]*)?"
        r"|[^/]+\.gradle(\.kts)?"
    ),
}
_LEADS_OUT, _EXECUTABLE = "it is a link that may lead out of the folder", "it is executable"
_GRAVEST_FIRST = [*[*_CAUTIONS][:2], _LEADS_OUT, *[*_CAUTIONS][2:], _EXECUTABLE, ""]


class EntryType(IntEnum):
    FILE = 1
    DIRECTORY = 2
    SYMLINK = 3
    OTHER = 4

    @staticmethod
    def of_mode(mode: int) -> "EntryType":
        return _TYPES.get(stat.S_IFMT(mode), EntryType.OTHER)


_TYPES = {stat.S_IFREG: EntryType.FILE, stat.S_IFDIR: EntryType.DIRECTORY, stat.S_IFLNK: EntryType.SYMLINK}


@dataclass(frozen=True)
class Stage:
    storage_id: str
    # The caller's folder, or "" for the one that is kept for the chat.
    folder: str


@dataclass(frozen=True)
class Entry:
    type: EntryType
    # The permission bits alone.
    mode: int
    size: int = 0
    link_target: str = ""
    # On the host, what changes whenever the entry does. In the stage, a file's SHA-256 once that is taken.
    mark: str = ""


@dataclass(frozen=True)
class Change:
    # Below the workspace.
    path: str
    old: Entry | None
    new: Entry | None
    # The host's copy has changed since the sandbox was shown it.
    conflict: bool = False
    diff: str = ""
    # `new` is the merge of the host's edits and the sandbox's.
    merged: bool = False

    @functools.cached_property
    def caution(self) -> str:
        if self.new is None or self.new.type == EntryType.DIRECTORY:
            return ""
        if why := next((why for why, pattern in _patterns().items() if pattern.search(self.path)), ""):
            return why
        if self.new.type == EntryType.SYMLINK:
            # Through other links, any ".." may.
            target = self.new.link_target
            return _LEADS_OUT if target.startswith("/") or ".." in target.split("/") else ""
        return _EXECUTABLE if self.new.mode & 0o111 else ""

    @property
    def fingerprint(self) -> str:
        """Of all that a listing shows, once a file that has a diff is hashed."""
        new = replace(self.new, mark="") if self.new and self.new.size > MAX_SHOWN_BYTES else self.new
        facts = [self.path, self.old and vars(self.old), new and vars(new)]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]

    @property
    def gravity(self) -> int:
        """Lower is graver."""
        return _GRAVEST_FIRST.index(self.caution)


@dataclass(frozen=True)
class Selection:
    """Which changes a caller means, and what is to become of them."""

    # Below the workspace. Empty for all.
    paths: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    include_ignored: bool = False
    merge: bool = False
    branch: str = ""

    def includes(self, path: str) -> bool:
        return not self.paths or any(each in self.paths for each in (path, *folders_above(path)))

    def excludes(self, path: str) -> bool:
        """By itself, whatever is said of the folders above it."""
        name = posixpath.basename(path)
        return any(fnmatchcase(path if "/" in each else name, each.lstrip("/")) for each in self.exclude)


class Page(NamedTuple):
    changes: list[Change]
    more: bool
    ignored_files: int = 0
    refs_changed: bool = False


class Reversal(NamedTuple):
    """A command that has a running sandbox discard changes. With no `argv`, there are none."""

    argv: list[str]
    stdin: bytes
    # The paths at which it puts the host's entries back.
    restored: list[str]


class Commit(NamedTuple):
    id: str
    author: str
    subject: str


@dataclass(frozen=True)
class Proposal:
    changes: list[Change]
    digest: str
    # As many as a ticket holds, with their diffs.
    shown: list[Change]
    # Whether it can be applied with the sandbox running.
    in_place: bool
    ignored_files: int = 0
    # For a branch: its newest commits.
    commits: tuple[Commit, ...] = ()
    commit_count: int = 0
    # By path, each merged change as a listing has it.
    unmerged: Mapping[str, Change] = field(default_factory=dict)

    def require_shown(self, fingerprints: Collection[str]) -> None:
        listed = (self.unmerged.get(each.path, each) for each in self.changes)
        if unseen := next((each for each in listed if each.fingerprint not in fingerprints), None):
            raise Refusal(Reason.CHANGE_NOT_SHOWN, f"{unseen.path!r} has changed since it was shown")

    @property
    def warnings(self) -> list[str]:
        found = [f"{ignored_files(self.ignored_files)} left out"] * bool(self.ignored_files)
        if any(is_in_repository(each.path) for each in self.changes):
            found.append(
                "it writes part of a git repository, which can switch the folder's branch, or leave its index"
                " stale so that the next commit reverts these changes; exclude .git, or use"
                " `filesystem.review: git`"
            )
        return found


@functools.cache
def _patterns() -> dict[str, re.Pattern[str]]:
    """Compiled at first use, as `sandward run` would wait for it."""
    flags = re.IGNORECASE | re.DOTALL
    return {why: re.compile(f"(?:^|/)(?:{names})\\Z", flags) for why, names in _CAUTIONS.items()}


def first_to_show(changes: Sequence[Change], most: int) -> list[Change]:
    """What may run on the host comes first, and then what the host loses.

    The top folders take turns for half the room, so that node_modules can't crowd out the rest.
    """

    def rank(change: Change) -> tuple[int, bool, int]:
        return change.gravity, change.old is None, change.path.count("/")

    def turn(change: Change) -> int:
        top, below, _ = change.path.partition("/")
        taken[group := (top if below else "", bool(change.caution))] += 1
        # Nothing may take the place of the gravest.
        return 0 if change.caution in _GRAVEST_FIRST[:2] else taken[group]

    taken: collections.Counter[tuple[str, bool]] = collections.Counter()
    ranked, half = sorted(changes, key=rank), most // 2
    return sorted([*ranked[:half], *sorted(ranked[half:], key=turn)][:most], key=rank)


def checked_paths(paths: Sequence[str]) -> tuple[str, ...]:
    """Relative to the workspace. Empty if they cover all of it."""
    if len(paths) > _MAX_PATHS:
        raise field_refusal("paths", f"has more than {_MAX_PATHS} entries")
    fields.check_size("paths", sum(len(each.encode()) for each in paths), _MAX_PATHS_BYTES)
    normal = set()
    for path in paths:
        inside = posixpath.normpath(posixpath.join(WORKSPACE, fields.path("paths", path))) + "/"
        if not inside.startswith(f"{WORKSPACE}/"):
            raise field_refusal("paths", f"{path!r} is not in the workspace")
        normal.add(inside.removeprefix(WORKSPACE).strip("/"))
    return () if "" in normal else tuple(sorted(normal))


def checked_patterns(patterns: Sequence[str]) -> tuple[str, ...]:
    """One that is tied to the workspace's top begins with a slash, or has one inside."""
    if len(patterns) > _MAX_PATTERNS:
        raise field_refusal("exclude", f"has more than {_MAX_PATTERNS} entries")
    given = (fields.label("exclude", each, _MAX_PATTERN_BYTES) for each in patterns)
    return tuple(
        sorted(
            {re.sub(rf"^(\.|{WORKSPACE})/|^(\*\*/)(?=[^/]*/?$)", _anchor, each).rstrip("/") for each in given}
        )
    )


def _anchor(start: re.Match[str]) -> str:
    return "" if start[2] else "/"


def with_raw_bytes(path: str) -> str:
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda escape: chr(0xDC00 + int(escape[1], 16)), path)


def is_in_repository(path: str) -> bool:
    return ".git" in path.lower().split("/")


def folders_above(path: str) -> Iterable[str]:
    while path := posixpath.dirname(path):
        yield path

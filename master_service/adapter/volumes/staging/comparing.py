"""Which paths of a stage are changes, and exactly what applying them would write."""

import contextlib
import functools
import hashlib
import json
import os
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace

from master_service.adapter.host.folder import Folder
from master_service.adapter.volumes.folders import ChatStorage
from master_service.adapter.volumes.staging.baseline import Baseline
from master_service.adapter.volumes.staging.ignoring import Tracked, ignores_in
from master_service.adapter.volumes.staging.layers import (
    Listings,
    Place,
    folder_mark,
    is_folder,
    is_unchanged,
    walk,
)
from master_service.adapter.volumes.staging.merging import Unmergeable, merged
from master_service.adapter.volumes.staging.repository import Repository
from master_service.domain.changes import (
    Change,
    Entry,
    EntryType,
    Selection,
    folders_above,
    is_in_repository,
    with_raw_bytes,
)
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.text import ignored_files

_MAX_CHANGES, _MAX_BYTES = 200_000, 8 * 2**30
_MAX_MERGED_BYTES = 64 * 2**20
_CHUNK_BYTES = 2**20
_REFS = (".git/HEAD", ".git/packed-refs", ".git/refs/heads", ".git/refs/stash", ".git/refs/tags")


@dataclass(frozen=True)
class Survey:
    """What is costly to find out, and so is kept from one page of a listing to the next."""

    storage: ChatStorage
    source: str
    listings: Listings = field(default_factory=dict)

    @functools.cached_property
    def as_git(self) -> bool:
        return self.storage.git_review_mark.exists()

    @functools.cached_property
    def baseline(self) -> Baseline:
        return Baseline.read(self.storage.stage)

    @functools.cached_property
    def repository(self) -> Repository | None:
        """A workspace that is kept for the chat has none that the caller made."""
        return None if self.source == str(self.storage.workspace) else Repository.of(self.source)

    @functools.cached_property
    def tracked(self) -> Tracked:
        return Tracked.in_(self.repository)


@dataclass(frozen=True)
class Exact:
    # With each file's hash.
    changes: list[Change]
    digest: str
    # By path, the content of those that are merged.
    merged: dict[str, bytes]
    # By path, those same changes as a listing has them.
    unmerged: dict[str, Change]


@dataclass
class Layers:
    survey: Survey
    lower: Folder
    upper: Folder
    # How many files `changes` has passed over so far.
    ignored_files: int = 0

    def named(self, paths: Sequence[str]) -> list[str]:
        """A listing shows a byte that isn't UTF-8 as \\xNN, and so a caller may name it."""
        return [
            path if (raw := with_raw_bytes(path)) == path or self.upper.has(path) else raw for path in paths
        ]

    def differences(self, selection: Selection, after: str = "") -> Iterator[Place]:
        """Each place at or below the paths, and above them, whatever the kind of review."""
        named = set(self.named(selection.paths))
        above, position = {folder for path in named for folder in folders_above(path)}, after.split("/")

        def is_wanted(path: str) -> bool:
            parts = path.split("/")
            is_named = not named or path in above or not named.isdisjoint([path, *folders_above(path)])
            return is_named and parts >= position[: len(parts)] and not selection.excludes(path)

        return walk(self.lower, self.upper, is_wanted, self.survey.listings, position if after else ())

    def changes(self, selection: Selection, after: str = "") -> Generator[tuple[Change, Place], None, None]:
        """At or below the paths, and the folders above them that would have to be made."""
        survey, position = self.survey, after.split("/")
        only_above = {folder for path in self.named(selection.paths) for folder in folders_above(path)}
        only_above -= {path for path in only_above if Selection(selection.paths).includes(path)}
        if survey.as_git:
            selection = replace(selection, exclude=(*selection.exclude, ".[gG][iI][tT]"))
        filtering = survey.as_git and not selection.include_ignored
        # To git, a folder is a change only if something in it is.
        folders: list[tuple[Change, Place]] = []
        with (
            ignores_in(survey.storage.stage, survey.repository, survey.tracked)
            if filtering
            else contextlib.nullcontext()
        ) as ignores:
            for place in self.differences(selection, after):
                hidden = ignores is not None and ignores.hides(place)
                if place.path.split("/") <= position or not (change := self._change_at(place)):
                    continue
                if place.path in only_above and not (is_folder(place.new) and not is_folder(place.old)):
                    continue
                only_folder = all(each is None or is_folder(each) for each in (place.old, place.new))
                if hidden:
                    self.ignored_files += not only_folder
                    continue
                folders = [each for each in folders if place.path.startswith(f"{each[0].path}/")]
                if not (survey.as_git and only_folder):
                    yield from [*folders, (change, place)]
                    folders = []
                elif not (place.old and place.new):
                    folders.append((change, place))

    def refs_changed(self) -> bool:
        with contextlib.suppress(Refusal):
            return any(
                place.differs() and not is_folder(place.new or place.old) and place.path != ".git"
                for place in self.differences(Selection(_REFS))
            )
        return True

    def exactly(self, selection: Selection) -> Exact:
        if selection.merge and not self.survey.as_git:
            raise field_refusal("merge", "needs a sandbox with `filesystem.review: git`", Reason.WRONG_STATE)
        changes: list[Change] = []
        size, contents, conflicts = 0, dict[str, bytes](), []
        unmerged = dict[str, Change]()
        for change, place in self.changes(selection):
            size += change.new.size if change.new else 0
            if size > _MAX_BYTES or len(changes) >= _MAX_CHANGES:
                problem = (
                    f"at most {_MAX_CHANGES} changes and {_MAX_BYTES // 2**30} GiB can be applied at once"
                )
                raise Refusal(Reason.TOO_MANY_CHANGES, f"{problem}; name fewer paths")
            if change.conflict and selection.merge:
                unmerged[change.path] = with_hash(change, place)
                try:
                    change = self._merge(change, contents)
                except Unmergeable as problem:
                    conflicts.append(f"{change.path} ({problem})")
            elif change.conflict:
                conflicts.append(change.path)
            else:
                change = with_hash(change, place)
            changes.append(change)
        self._require_found(selection, changes)
        if conflicts:
            names = ", ".join(conflicts[:5]) + (f" and {len(conflicts) - 5} more" if conflicts[5:] else "")
            advice = self._advice(selection, [each.path for each in changes if each.conflict])
            raise Refusal(Reason.CHANGE_CONFLICT, f"{names} changed on the host too; {advice}")
        facts = [[each.path, each.old and vars(each.old), each.new and vars(each.new)] for each in changes]
        digest = hashlib.sha256(json.dumps([self.survey.source, *facts]).encode()).hexdigest()
        return Exact(changes, digest, contents, unmerged)

    def is_safe_while_mounted(self, changes: list[Change]) -> bool:
        """Whether the host's folder can take them with the sandbox's view staying true.

        The overlay never looks below a folder that the host lacked when it was mounted. If that folder's
        files were written there and the sandbox then deleted one, nothing would record that.
        """
        marks = self.survey.baseline.marks
        new_folders = any(is_folder(each.new) and not is_folder(each.old) for each in changes)
        parents = {os.path.dirname(each.path) for each in changes} - {""}
        return not (new_folders or any(each.merged for each in changes)) and parents <= marks.keys()

    def _change_at(self, place: Place) -> Change | None:
        baseline, old, new = self.survey.baseline, place.old, place.new
        if not place.differs():
            return None
        seen = baseline.marks.get(place.path)
        if old and new and is_folder(old) and is_folder(new):
            if seen == folder_mark(new.mode):
                return None  # It is the host that changed its mode.
            if seen is None and old.mode | 0o022 == new.mode | 0o022:
                return None  # Both made it, each with its own umask.
        conflict = not (is_unchanged(seen, old) or baseline.is_as_shown(place.path, place.lower, old))
        if conflict and baseline.is_as_shown(place.path, place.upper, new):
            return None  # Only the host has changed it.
        return Change(place.path, old, new and replace(new, mark=""), conflict)

    def _merge(self, change: Change, contents: dict[str, bytes]) -> Change:
        if sum(map(len, contents.values())) > _MAX_MERGED_BYTES:
            raise Unmergeable(f"at most {_MAX_MERGED_BYTES >> 20} MiB are merged at once")
        baseline = self.survey.baseline
        base, seen = baseline.content(change.path, self.survey.repository), baseline.seen(change.path)
        content = contents[change.path] = merged(
            change, base, self.lower, self.upper, self.survey.storage.stage
        )
        assert change.old and change.new and seen
        mode = change.old.mode if change.new.mode == seen.mode else change.new.mode
        new = Entry(EntryType.FILE, mode, len(content), mark=hashlib.sha256(content).hexdigest())
        return Change(change.path, change.old, new, merged=True)

    def _require_found(self, selection: Selection, changes: list[Change]) -> None:
        changed = {each for change in changes for each in (change.path, *folders_above(change.path))}
        ignored = f"; {ignored_files(self.ignored_files)} left out" if self.ignored_files else ""
        for path in set(self.named(selection.paths)) - changed:
            raise field_refusal("paths", f"nothing has changed at {path}{ignored}", Reason.CHANGES_NOT_FOUND)
        if not changes:
            raise Refusal(Reason.CHANGES_NOT_FOUND, f"the chat has no staged changes{ignored}")

    def _advice(self, selection: Selection, paths: list[str]) -> str:
        if any(map(is_in_repository, paths)):
            return "part of a repository can't stand alone, so exclude .git, or use `filesystem.review: git`"
        may_merge = self.survey.as_git and not selection.merge
        return "merge or " * may_merge + "discard those changes, or name other paths"


def with_hash(change: Change, place: Place) -> Change:
    if change.new and change.new.type == EntryType.FILE:
        return replace(change, new=replace(change.new, mark=_hash(place, change.new)))
    return change


def _hash(place: Place, entry: Entry) -> str:
    """Reads no more than was measured, as the workload may still be writing."""
    assert place.upper
    digest, remaining = hashlib.sha256(), entry.size
    with place.upper.file(place.name) as file:
        while file and (chunk := file.read(min(remaining, _CHUNK_BYTES))):
            digest.update(chunk)
            remaining -= len(chunk)
    return digest.hexdigest()

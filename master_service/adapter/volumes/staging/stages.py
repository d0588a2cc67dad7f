"""The Stages port. It reads the upper layer itself, and takes no agent's word."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from master_service.adapter.host.folder import Folder
from master_service.adapter.volumes.folders import ChatStorage
from master_service.adapter.volumes.staging.applying import begin_applying, finish_applying, journal_of
from master_service.adapter.volumes.staging.baseline import read_baseline
from master_service.adapter.volumes.staging.diffs import diff_of, shortened
from master_service.adapter.volumes.staging.layers import Place, folder_mark, is_folder, is_unchanged, walk
from master_service.adapter.volumes.staging.pruning import prune, undo
from master_service.adapter.volumes.trash import Trash
from master_service.domain.changes import (
    Change,
    Entry,
    EntryType,
    Proposal,
    Stage,
    first_to_show,
    folders_above,
)
from master_service.usecase.background import Threads
from sandward.wire.errors import Reason, Refusal, failure_reason, field_refusal

T = TypeVar("T")

_MAX_CHANGES, _MAX_BYTES = 200_000, 8 * 2**30
_MAX_PAGE_BYTES = 2 * 2**20
_SHOWN_CHANGES, _SHOWN_NAME_BYTES, _SHOWN_DIFF_BYTES, _SHOWN_BYTES_OF_ONE = (
    200,
    48 * 1024,
    96 * 1024,
    16 * 1024,
)
_CHUNK_BYTES = 2**20
_AT_ONCE = 2


@dataclass(frozen=True)
class _Layers:
    storage: ChatStorage
    source: str
    lower: Folder
    upper: Folder

    def changes(self, paths: Sequence[str], after: str = "") -> Iterator[tuple[Change, Place]]:
        """At or below the paths, and the folders above them that would have to be made."""
        named, above = set(paths), {folder for path in paths for folder in folders_above(path)}
        baseline, position = read_baseline(self.storage.stage), after.split("/")

        def is_named(path: str) -> bool:
            return not named or not named.isdisjoint([path, *folders_above(path)])

        def is_wanted(path: str) -> bool:
            parts = path.split("/")
            return (path in above or is_named(path)) and parts >= position[: len(parts)]

        for place in walk(self.lower, self.upper, is_wanted):
            old, new, seen = place.old, place.new, baseline.get(place.path)
            if place.path.split("/") <= position or not place.differs():
                continue
            if old and new and is_folder(old) and is_folder(new):
                if seen == folder_mark(new.mode):
                    continue  # It is the host that changed its mode.
                if seen is None and old.mode | 0o022 == new.mode | 0o022:
                    continue  # Both made it, each with its own umask.
            if is_named(place.path) or (is_folder(new) and not is_folder(old)):
                yield (
                    Change(place.path, old, new and replace(new, mark=""), not is_unchanged(seen, old)),
                    place,
                )

    def exactly(self, paths: Sequence[str]) -> tuple[list[Change], str]:
        """With each file's hash, and the digest of them all."""
        changes: list[Change] = []
        size = 0
        for change, place in self.changes(paths):
            if (size := size + (change.new.size if change.new else 0)) > _MAX_BYTES or len(
                changes
            ) >= _MAX_CHANGES:
                problem = (
                    f"at most {_MAX_CHANGES} changes and {_MAX_BYTES // 2**30} GiB can be applied at once"
                )
                raise Refusal(Reason.TOO_MANY_CHANGES, f"{problem}; name fewer paths")
            if change.new and change.new.type == EntryType.FILE:
                change = replace(change, new=replace(change.new, mark=_hash(place, change.new)))
            changes.append(change)
        _require_found(paths, changes)
        if conflicts := [each.path for each in changes if each.conflict]:
            names = ", ".join(conflicts[:5]) + (f" and {len(conflicts) - 5} more" if conflicts[5:] else "")
            problem = f"{names} changed on the host too; discard those changes, or name other paths"
            raise Refusal(Reason.CHANGE_CONFLICT, problem)
        facts = [
            self.source,
            *([each.path, each.old and vars(each.old), each.new and vars(each.new)] for each in changes),
        ]
        return changes, hashlib.sha256(json.dumps(facts).encode()).hexdigest()


class LocalStages:
    def __init__(self, home: Path, trash: Trash) -> None:
        self._home = home
        self._trash = trash
        self._threads = Threads("stages", _AT_ONCE)

    async def has_changes(self, stage: Stage) -> bool:
        try:
            return bool((await self.page(stage, (), after="", size=1, diffs=False))[0])
        except Refusal:  # It can't be compared, so it may hold some.
            return await self._threads.run(lambda: any(self._chat(stage).upper.iterdir()))

    async def page(
        self, stage: Stage, paths: Sequence[str], *, after: str, size: int, diffs: bool
    ) -> tuple[list[Change], bool]:
        def page(layers: _Layers) -> tuple[list[Change], bool]:
            found: list[Change] = []
            room = _MAX_PAGE_BYTES
            for change, _ in layers.changes(paths, after):
                if len(found) >= size or room < 0:
                    return found, True
                found.append(
                    replace(change, diff=diff_of(change, layers.lower, layers.upper) if diffs else "")
                )
                room -= _name_bytes(change) + len(found[-1].diff.encode())
            return found, False

        return await self._with_layers(stage, page) if self._chat(stage).upper.exists() else ([], False)

    async def propose(self, stage: Stage, paths: Sequence[str]) -> Proposal:
        def propose(layers: _Layers) -> Proposal:
            changes, digest = layers.exactly(paths)
            shown, names_room, diffs_room = [], _SHOWN_NAME_BYTES, _SHOWN_DIFF_BYTES
            for change in first_to_show(changes, _SHOWN_CHANGES):
                if (names_room := names_room - _name_bytes(change)) < 0:
                    break
                diff = diff_of(change, layers.lower, layers.upper, hashed=True)
                shown.append(replace(change, diff=shortened(diff, min(diffs_room, _SHOWN_BYTES_OF_ONE))))
                diffs_room -= len(shown[-1].diff.encode())
            return Proposal(changes, digest, shown)

        return await self._with_layers(stage, propose)

    async def apply(self, stage: Stage, paths: Sequence[str], digest: str, ticket_id: str) -> list[str]:
        def apply(layers: _Layers) -> list[str]:
            if journal_of(layers.storage).get("ticket") != ticket_id:
                changes, now = layers.exactly(paths)
                if now != digest:
                    raise Refusal(
                        Reason.CHANGE_CONFLICT, "the changes are no longer those that the ticket showed"
                    )
                begin_applying(layers.storage, ticket_id, changes)
                finish_applying(layers.storage, layers.source)
            return list(journal_of(layers.storage)["left"])

        return await self._with_layers(stage, apply)

    async def discard(self, stage: Stage, paths: Sequence[str]) -> None:
        def discard(layers: _Layers) -> None:
            for path in paths:
                undo(layers.lower, layers.upper, path)
            prune(layers.lower, layers.upper)

        if not paths:
            if "changes" in journal_of(self._chat(stage)):
                with contextlib.suppress(Refusal):
                    await self._with_layers(stage, bool)
            self._trash.take(self._chat(stage).stage, stage.storage_id)
            await self._trash.empty(stage.storage_id)
        elif self._chat(stage).upper.exists():
            await self._with_layers(stage, discard)

    def _chat(self, stage: Stage) -> ChatStorage:
        return ChatStorage.of(self._home, stage.storage_id)

    async def _with_layers(self, stage: Stage, use: Callable[[_Layers], T]) -> T:
        """First finishes any application that a crash interrupted."""
        storage = self._chat(stage)
        source = stage.folder or str(storage.workspace)

        def run() -> T:
            finish_applying(storage, source)
            with (
                Folder.at(source, unlocking=False) as lower,
                Folder.at(str(storage.upper), unlocking=True) as upper,
            ):
                if upper is None:
                    raise Refusal(Reason.CHANGES_NOT_FOUND, "the chat has no staged changes")
                if lower is None:
                    raise Refusal(
                        Reason.WRONG_STATE, f"{source} is no longer a folder; restore it, or discard all"
                    )
                return use(_Layers(storage, source, lower, upper))

        try:
            return await self._threads.run(run)
        except OSError as error:
            raise Refusal(
                failure_reason(error, Reason.FILE_UNSUITABLE), f"the staged changes can't be had: {error}"
            ) from error


def _hash(place: Place, entry: Entry) -> str:
    """Reads no more than was measured, as the workload may still be writing."""
    assert place.upper
    digest, remaining = hashlib.sha256(), entry.size
    with place.upper.file(place.name) as file:
        while file and (chunk := file.read(min(remaining, _CHUNK_BYTES))):
            digest.update(chunk)
            remaining -= len(chunk)
    return digest.hexdigest()


def _name_bytes(change: Change) -> int:
    text = change.path + "".join(each.link_target for each in (change.old, change.new) if each)
    return len(text.encode(errors="backslashreplace")) + 64


def _require_found(paths: Sequence[str], changes: list[Change]) -> None:
    changed = {each for change in changes for each in (change.path, *folders_above(change.path))}
    for path in set(paths) - changed:
        raise field_refusal("paths", f"nothing has changed at {path}", Reason.CHANGES_NOT_FOUND)
    if not changes:
        raise Refusal(Reason.CHANGES_NOT_FOUND, "the chat has no staged changes")

"""Undoes the last action, or restores a named checkpoint.

An undo takes a checkpoint of the present, works out the tree that is wanted, and checks that the store has
all of it. It stores that intent before it touches a file, so that the next agent finishes what a crash cuts
short.
"""

import contextlib
import dataclasses
import time
from collections.abc import Callable
from typing import NamedTuple

from agent_service.checkpoints.history import History
from agent_service.checkpoints.merging import Merge
from sandward.wire.boot import FILLED, RESTORING
from sandward.wire.checkpoints.objects import Blob
from sandward.wire.checkpoints.records import ACTION, UNDO, Record
from sandward.wire.checkpoints.restoring import Restoration
from sandward.wire.checkpoints.trees import (
    LAYER,
    OMITTED,
    ROOTS,
    differences,
    entries_of,
    put_tree,
    root_entry,
    shown_path,
)
from sandward.wire.errors import Reason, Refusal

_NAMED = 10


class Undone(NamedTuple):
    before: Record
    after: Record


def undo(history: History, to: str, action_id: str, is_callers: Callable[[str], bool]) -> Undone:
    """With no `to`, it reverses the last action's changes alone, and keeps any that came after.

    `is_callers` says of a stored path whether the gate would have asked before losing what is there.
    """
    objects = history.store.objects
    if to:
        target = history.store.find(to)
        if target.folder != history.folder:
            folder = target.folder or "the kept workspace"
            problem = f"checkpoint {target.id} is of {folder}, which this sandbox lacks"
            raise Refusal(Reason.WRONG_STATE, f"{problem}; fork from it instead")
        before = history.current(history.places.roots, exactly=True)
        wanted = _restorable_tree(history, target)
        summary, undoes = f"undo --to {target.name or target.id}", ""
    else:
        last = _last_change(history)
        changed = differences(objects, root_entry(last.before), root_entry(last.tree))
        paths = [each.path for each in changed if each.is_of_substance]
        before, merge = history.current(paths, exactly=True), Merge(objects)
        with history.writing():
            wanted = merge.tree(last.tree, last.before, before.tree)
        if merge.conflicts:
            problem = f"{_listed(list(map(shown_path, merge.conflicts)))} changed after `{last.summary}`"
            raise Refusal(Reason.CHANGE_CONFLICT, f"{problem}, so nothing was undone")
        summary, undoes = f"undo: {last.summary}", last.id
    with history.writing():
        restoration = _restoration(history, wanted)
        restoration.verify()
    lost = [each.path for each in restoration.steps if each.old and each.is_of_substance]
    # An action's own work is no caller's, but what came after a checkpoint may well be.
    if to and any(map(is_callers, lost)):
        history.secure(ROOTS)
    intent = Record(0, time.time(), UNDO, wanted, folder=history.folder, before=before.tree)
    intent = dataclasses.replace(
        intent, action_id=action_id, summary=summary[:200], undoes=undoes, base=history.base
    )
    with history.writing():
        history.store.objects.commit()
        history.shelf.write(RESTORING, intent.encoded())
        history.shelf.flush()
    return Undone(before, _carry_out(history, restoration, intent))


def finish_interrupted(history: History) -> None:
    with contextlib.suppress(FileNotFoundError):
        intent = Record.decoded(history.shelf.read(RESTORING), RESTORING)
        if not history.is_here(intent):
            history.shelf.remove(RESTORING)
            return
        # Someone may have worked in a caller's folder since the crash, so that is stored too.
        current = history.current(exactly=True)
        with history.writing():
            wanted = Merge(history.store.objects, force=True).tree(intent.before, intent.tree, current.tree)
            restoration = _restoration(history, wanted)
        _carry_out(history, restoration, intent)


def fill(history: History) -> None:
    """For a new pod: make its files those of the newest checkpoint."""
    with history.writing():
        if newest := history.store.require_newest():
            history.scan()
            restoration = _restoration(history, newest.tree)
            _require_whole(restoration, restoration.run())
        history.shelf.write(FILLED, b"filled\n")


def _last_change(history: History) -> Record:
    records = history.store.records
    undone = {each.undoes for each in records.values()}
    for record in reversed(records.values()):
        if not history.is_here(record):
            break
        if record.id not in undone and (
            record.cause == ACTION or (record.cause == UNDO and not record.undoes)
        ):
            if record.parent not in records:
                problem = f"the checkpoint from before `{record.summary}` is no longer kept"
                raise Refusal(Reason.CHECKPOINT_NOT_FOUND, problem)
            return record
    problem = "no action is left to undo: name a checkpoint to restore"
    raise Refusal(
        Reason.CHECKPOINT_NOT_FOUND, f"{problem}; each action has one only with `checkpoints: auto`"
    )


def _restoration(history: History, wanted: Blob) -> Restoration:
    places, objects = history.places, history.store.objects
    restoration = Restoration(objects, places.roots, (history.tree, wanted), places.is_protected)
    if history.image:
        history.image.fetch(objects, restoration.steps)
    return restoration


def _restorable_tree(history: History, record: Record) -> Blob:
    """A root is left as it is by a checkpoint that had none, or had one on another image."""
    if record.base == history.base:
        return record.tree
    with history.writing():
        roots = entries_of(history.store.objects, root_entry(record.tree))
        return put_tree(history.store.objects, {**roots, LAYER: OMITTED})


def _carry_out(history: History, restoration: Restoration, intent: Record) -> Record:
    with history.writing():
        try:
            problems, before = restoration.run(), history.tree
            history.scan(each.path for each in restoration.steps if each.is_of_substance)
            # One that failed in part has undone nothing, and can itself be undone.
            undoes = "" if problems else intent.undoes
            after = history.add(
                UNDO, before=before, action_id=intent.action_id, summary=intent.summary, undoes=undoes
            )
        finally:
            history.shelf.remove(RESTORING)
        history.flush()
    _require_whole(restoration, problems)
    return after


def _require_whole(restoration: Restoration, problems: list[str]) -> None:
    if problems:
        raise Refusal(restoration.reason, f"all was restored but {_listed(problems)}")


def _listed(texts: list[str]) -> str:
    return ", ".join(texts[:_NAMED]) + (f" and {len(texts) - _NAMED} more" if texts[_NAMED:] else "")

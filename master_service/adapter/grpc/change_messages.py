"""Staged changes as the messages that callers see."""

import collections
import os
import stat
from typing import Any

from google.protobuf import json_format

from master_service.domain.changes import Change, Entry, EntryType, Proposal, Selection, Stage
from sandward.master.v1 import change_pb2 as pb

_TYPE_BITS = {
    EntryType.FILE: stat.S_IFREG,
    EntryType.DIRECTORY: stat.S_IFDIR,
    EntryType.SYMLINK: stat.S_IFLNK,
    EntryType.OTHER: stat.S_IFIFO,
}


def change_message(change: Change, *, fingerprint: bool = False) -> pb.Change:
    return pb.Change(
        path=os.fsencode(change.path).decode(errors="backslashreplace"),
        kind=_kind(change),
        old_mode=_mode(change.old),
        new_mode=_mode(change.new),
        size_bytes=change.new.size if change.new else 0,
        diff=change.diff,
        conflict=change.conflict,
        caution=change.caution,
        merged=change.merged,
        fingerprint=change.fingerprint if fingerprint else "",
    )


def held_changes(selection: Selection, stage: Stage, proposal: Proposal) -> dict[str, Any]:
    """As proto JSON, which a ticket stores."""
    kinds = collections.Counter(map(_kind, proposal.changes))
    held = pb.HeldChanges(
        volume_host_path=stage.folder,
        paths=selection.paths,
        branch=selection.branch,
        commits=[pb.Commit(**each._asdict()) for each in proposal.commits],
        commit_count=proposal.commit_count,
        restarts=not proposal.in_place,
        warnings=proposal.warnings,
        digest=proposal.digest,
        added=kinds[pb.Change.KIND_ADDED],
        modified=kinds[pb.Change.KIND_MODIFIED],
        deleted=kinds[pb.Change.KIND_DELETED],
        size_bytes=sum(each.new.size for each in proposal.changes if each.new),
        cautions=sum(bool(each.caution) for each in proposal.changes),
        changes=map(change_message, proposal.shown),
    )
    return json_format.MessageToDict(held)


def _kind(change: Change) -> pb.Change.Kind.ValueType:
    if change.old and change.new:
        return pb.Change.KIND_MODIFIED
    return pb.Change.KIND_ADDED if change.new else pb.Change.KIND_DELETED


def _mode(entry: Entry | None) -> int:
    return _TYPE_BITS[entry.type] | entry.mode if entry else 0

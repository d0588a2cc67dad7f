"""Staged changes as a patch. Git writes it, from two trees that hold only the changed files."""

import os
import tempfile
from typing import IO

from master_service.adapter.host.folder import Folder
from master_service.adapter.volumes.staging.comparing import Layers
from master_service.adapter.volumes.staging.diffs import opened
from master_service.adapter.volumes.staging.git import scratch_repository
from master_service.adapter.volumes.staging.layers import is_folder
from master_service.domain.changes import Entry, EntryType, Selection, is_in_repository
from sandward.wire.errors import Reason, Refusal

_MAX_BYTES, _CHUNK_BYTES = 2**30, 2**20
_OPTIONS = ("-r", "--patch", "--binary", "--find-renames", "--no-ext-diff", "--no-textconv")


def write_patch(layers: Layers, selection: Selection, patch: IO[bytes]) -> None:
    survey = layers.survey
    repository, stage = survey.repository, survey.storage.stage
    with (
        scratch_repository(stage, repository.object_format if repository else "sha1") as git,
        tempfile.TemporaryFile(dir=stage) as before,
        tempfile.TemporaryFile(dir=stage) as after,
    ):
        for stream, name in ((before, b"old"), (after, b"new")):
            stream.write(b"commit refs/heads/%s\ncommitter - <-> 0 +0000\ndata 0\n" % name)
        # In a part of a repository, `git apply` takes paths from the top.
        prefix, size = repository.prefix if repository else "", 0
        for change, _ in layers.changes(selection):
            if (size := size + sum(each.size for each in (change.old, change.new) if each)) > _MAX_BYTES:
                raise Refusal(
                    Reason.TOO_MANY_CHANGES, "a patch holds at most 1 GiB of files; name fewer paths"
                )
            if is_in_repository(change.path):
                continue
            # From the host's newer content, it would take the host's edits back.
            base = survey.baseline.content(change.path, repository) if change.conflict else None
            if base is not None and (seen := survey.baseline.seen(change.path)):
                before.write(_heading(prefix + change.path, seen, len(base)) + base)
            else:
                _add(before, layers.lower, prefix, change.path, change.old)
            _add(after, layers.upper, prefix, change.path, change.new)
        for stream in (before, after):
            stream.seek(0)
            git.run("fast-import", "--quiet", stdin=stream)
        git.run("diff-tree", *_OPTIONS, "refs/heads/old", "refs/heads/new", stdout=patch)
    if not os.fstat(patch.fileno()).st_size:
        raise Refusal(Reason.CHANGES_NOT_FOUND, "the chat has no staged changes that a patch can hold")


def _add(stream: IO[bytes], root: Folder, prefix: str, path: str, entry: Entry | None) -> None:
    if entry is None or is_folder(entry) or entry.type == EntryType.OTHER:
        return
    if entry.type == EntryType.SYMLINK:
        target = os.fsencode(entry.link_target)
        stream.write(_heading(prefix + path, entry, len(target)) + target)
        return
    stream.write(_heading(prefix + path, entry, entry.size))
    with opened(root, path) as file:
        if file is None:
            raise Refusal(Reason.FILE_UNSUITABLE, f"{path} can't be read; exclude it")
        remaining = entry.size
        while remaining and (chunk := file.read(min(remaining, _CHUNK_BYTES))):
            remaining -= stream.write(chunk)
        if remaining:  # What follows would be taken for its content, and its content for commands.
            raise Refusal(Reason.CONCURRENT_CHANGE, f"{path} is still being written; try again")


def _heading(path: str, entry: Entry, size: int) -> bytes:
    mode = b"120000" if entry.type == EntryType.SYMLINK else b"100755" if entry.mode & 0o100 else b"100644"
    quoted = b"".join(b"\\%03o" % each for each in os.fsencode(path))
    return b'M %s inline "%s"\ndata %d\n' % (mode, quoted, size)

"""Brings a sandbox's commits to the caller's repository, as a new branch.

The bundle is hostile. Its objects are checked in a scratch repository, and those that its commit needs are
packed afresh. That pack waits in the stage for the ticket's approval. No ref that exists is ever moved.
"""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import IO

from master_service.adapter.volumes.staging.diffs import NOT_SHOWN, as_shown, unified_diff
from master_service.adapter.volumes.staging.git import Git
from master_service.adapter.volumes.staging.repository import Repository
from master_service.domain.changes import (
    MAX_SHOWN_BYTES,
    NO_NEW_COMMIT,
    Change,
    Commit,
    Entry,
    EntryType,
    Proposal,
)
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.text import visible

MAX_BUNDLE_BYTES = 2**30
_NEWEST_TIPS, _RECENT_COMMITS, _SHOWN_COMMITS = 200, 100, 100
_MAX_COMMITS, _MAX_CHANGES, _MAX_HEADER_LINES = 100_000, 200_000, 10_000
_BUNDLE = ("git", "bundle", "create", "-", "--ignore-missing", "HEAD")
_HEAD = re.compile(rb"([0-9a-f]{40}|[0-9a-f]{64}) HEAD\n")
_TYPES = {"100644": EntryType.FILE, "100755": EntryType.FILE, "120000": EntryType.SYMLINK}


def bundle_command(repository: Repository | None) -> list[str]:
    """For the sandbox. It leaves out what the host has."""
    if repository is None:
        return list(_BUNDLE)
    recent = repository.git.attempt(
        "rev-list", f"--max-count={_RECENT_COMMITS}", "HEAD", "--"
    ).stdout.decode()
    known = dict.fromkeys([*repository.tips()[:_NEWEST_TIPS], *recent.split()])
    return [*_BUNDLE, *(f"^{each}" for each in known)]


def check_name(repository: Repository, name: str) -> None:
    git, ref = repository.git, f"refs/heads/{name}"
    if name == "HEAD" or name.startswith("-") or git.attempt("check-ref-format", ref).returncode:
        raise field_refusal("branch", f"{name!r} is not a name that git takes")
    # Making the branch that HEAD waits for would change what the folder is a checkout of.
    if _tip_of(git, ref) or git.attempt("symbolic-ref", "--quiet", "HEAD").stdout.strip() == ref.encode():
        raise field_refusal("branch", f"{repository.top} has a branch {name!r} already", Reason.BRANCH_EXISTS)


def receive(repository: Repository, stage: Path, name: str, bundle: IO[bytes]) -> Proposal:
    tip = _read_header(bundle)
    with repository.borrowing(stage) as git:
        git.run("index-pack", "--stdin", "--strict", "--fix-thin", stdin=bundle)
        if git.attempt("cat-file", "-t", tip).stdout != b"commit\n":
            raise Refusal(Reason.FILE_UNSUITABLE, "the sandbox's bundle lacks the commit that it names")
        wanted = "".join(f"{each}\n" for each in (tip, *(f"^{each}" for each in repository.tips()))).encode()
        rows = git.text("rev-list", "--stdin", "--parents", f"--max-count={_MAX_COMMITS + 1}", stdin=wanted)
        parents = {commit: others for commit, *others in map(str.split, rows.splitlines())}
        if not parents:
            raise Refusal(Reason.CHANGES_NOT_FOUND, NO_NEW_COMMIT)
        if len(parents) > _MAX_COMMITS:
            raise Refusal(Reason.TOO_MANY_CHANGES, f"a branch brings at most {_MAX_COMMITS} commits")
        digest = hashlib.sha256(
            json.dumps([str(repository.common_folder), name, *parents]).encode()
        ).hexdigest()
        with Path(git.folder, "pack").open("wb") as pack:
            git.run("pack-objects", "--revs", "--stdout", "--quiet", stdin=wanted, stdout=pack)
        start = tip
        while start in parents:
            start = (parents[start] or [git.text("mktree")])[0]
        changes, shown = _changes(git, start, tip)
        commits = _commits(git, list(parents)[:_SHOWN_COMMITS])
        for earlier in stage.glob("branch-*.pack"):
            earlier.unlink()
        Path(git.folder, "pack").replace(stage / f"branch-{digest}-{tip}.pack")
    return Proposal(changes, digest, shown, in_place=True, commits=commits, commit_count=len(parents))


def deliver(repository: Repository, stage: Path, name: str, digest: str) -> None:
    """A repeat finishes the first."""
    if not (pack := next(stage.glob(f"branch-{digest}-*.pack"), None)):
        raise Refusal(Reason.CHANGE_CONFLICT, "the commits that the ticket showed are no longer kept")
    git, ref, tip = repository.git, f"refs/heads/{name}", pack.stem.rpartition("-")[2]
    if _tip_of(git, ref) != tip:
        check_name(repository, name)
        with pack.open("rb") as objects:
            git.run("index-pack", "--stdin", "--strict", stdin=objects)
        # With an empty old value, it fails if the ref has come to exist.
        git.run("update-ref", "--no-deref", "-m", "sandward: made in a sandbox", ref, tip, "")


def _tip_of(git: Git, ref: str) -> str:
    return git.attempt("show-ref", "--verify", "--hash", ref).stdout.decode().strip()


def _read_header(bundle: IO[bytes]) -> str:
    """Gives the commit that it names, and leaves the file at its pack."""
    bundle.seek(0)
    lines: list[bytes] = []
    while len(lines) < _MAX_HEADER_LINES and (line := bundle.readline(2**16)) not in (b"\n", b""):
        lines.append(line)
    heads = [head[1].decode() for head in map(_HEAD.fullmatch, lines) if head]
    if lines[:1] not in ([b"# v2 git bundle\n"], [b"# v3 git bundle\n"]) or len(heads) != 1:
        raise Refusal(Reason.FILE_UNSUITABLE, "what the sandbox sent is not a git bundle of its HEAD")
    os.lseek(bundle.fileno(), bundle.tell(), os.SEEK_SET)  # Git reads the descriptor, past any buffer.
    return heads[0]


def _commits(git: Git, ids: list[str]) -> tuple[Commit, ...]:
    layout = "--format=%H%x00%<(100,trunc)%an%x00%<(200,trunc)%s"
    rows = git.run("log", "--no-walk=unsorted", layout, *ids).decode(errors="replace").split("\n")[:-1]
    return tuple(Commit(*(visible(each.rstrip())[:200] for each in row.split("\0")[:3])) for row in rows)


def _changes(git: Git, start: str, tip: str) -> tuple[list[Change], list[Change]]:
    """All of them, and those that a ticket shows. Each entry's mark is its blob."""
    fields = git.text("diff-tree", "-r", "-z", "--no-renames", start, tip).split("\0")[:-1]
    if len(fields) > 2 * _MAX_CHANGES:
        raise Refusal(Reason.TOO_MANY_CHANGES, f"a branch brings at most {_MAX_CHANGES} changes")
    rows = [(path, facts[1:].split()) for facts, path in zip(fields[::2], fields[1::2], strict=True)]
    blobs = "".join(f"{blob}\n" for _, facts in rows for blob in facts[2:4])
    found = git.text("cat-file", "--batch-check", stdin=blobs.encode()).splitlines()
    sizes = {row[0]: int(row[2]) for row in map(str.split, found) if row[1] == "blob"}

    def entry(mode: str, blob: str) -> Entry | None:
        kind = _TYPES.get(mode, EntryType.OTHER)
        # A link's target is read only if it is shown, so until then each may lead out.
        target = ".." * (kind == EntryType.SYMLINK)
        return Entry(kind, int(mode, 8) & 0o777, sizes.get(blob, 0), target, blob) if int(mode, 8) else None

    def content(side: Entry | None) -> bytes | None:
        if side is None or side.mark not in sizes:
            return side.mark.encode() if side else b""
        return git.run("cat-file", "blob", side.mark) if side.size <= MAX_SHOWN_BYTES else None

    def diff(change: Change) -> str:
        old, new = content(change.old), content(change.new)
        return NOT_SHOWN if old is None or new is None else unified_diff(old, new)

    changes = [Change(path, entry(facts[0], facts[2]), entry(facts[1], facts[3])) for path, facts in rows]
    return changes, as_shown(changes, diff)

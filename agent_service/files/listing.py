"""Walks a folder in a fixed order, so that a listing can go on from any entry."""

import os
from collections.abc import Container, Iterator

from agent_service.files import paths
from sandward.agent.v1.file_pb2 import FileInfo


def walk(
    root: str, *, recursive: bool, after: str = "", closed: Container[str] = (), with_attributes: bool = False
) -> Iterator[tuple[str, FileInfo]]:
    """Each entry below a resolved folder, with its path relative to that folder.

    Folders with a name in `closed` are listed, but not entered.
    """
    resume = after.split("/") if after else []
    stack = [_entries(root, [], resume, with_attributes)]
    try:
        while stack:
            parts, info = next(stack[-1], ([], None))
            if info is None:
                stack.pop()
                continue
            if parts > resume:
                yield "/".join(parts), info
            if (
                recursive
                and info.type == FileInfo.TYPE_DIRECTORY
                and info.path != "/proc"
                and parts[-1] not in closed
            ):
                stack.append(_entries(root, parts, resume, with_attributes))
    finally:
        stack.clear()  # Closes each open folder now, when the caller stops early.


def _entries(
    root: str, parts: list[str], resume: list[str], with_attributes: bool
) -> Iterator[tuple[list[str], FileInfo]]:
    path = os.path.join(root, *parts)
    try:
        folder = paths.open_resolved(path, os.O_RDONLY | os.O_DIRECTORY)
    except (PermissionError, FileNotFoundError):
        if not parts:
            raise
        return
    try:
        for name in sorted(os.listdir(folder)):
            entry = [*parts, name]
            if entry >= resume[: len(entry)]:
                try:
                    yield (
                        entry,
                        paths.describe_entry(
                            folder, name, os.path.join(path, name), with_attributes=with_attributes
                        ),
                    )
                except (PermissionError, FileNotFoundError):
                    continue
    finally:
        os.close(folder)

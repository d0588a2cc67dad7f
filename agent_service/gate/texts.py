"""The text that files will hold when a later command of the same script comes to run them."""

from collections.abc import Callable
from enum import Enum, auto
from typing import TypeAlias

from agent_service.gate.file_view import FileView
from agent_service.gate.values import UNKNOWN, is_known

Rewrite: TypeAlias = Callable[[str], str]

# Before a path, it stands for that file's text as it is now.
_PROMISE = "\0\1\2\3"
_MAX_EDITS = 16


class Version(Enum):
    EDITED = auto()
    # An edit may fail, or be skipped.
    UNEDITED = auto()
    # Passes over each edit whose outcome isn't known.
    ROUGH = auto()


class Texts:
    def __init__(self, files: FileView) -> None:
        self._files = files
        self._written: dict[str, str] = {}
        # What was done to each since, worked out only if it is run. None is an edit that can't be.
        self._edits: dict[str, list[Rewrite | None]] = {}

    def __bool__(self) -> bool:
        return bool(self._written or self._edits)

    def __contains__(self, path: str) -> bool:
        return path in self._written

    def write(self, path: str, text: str) -> None:
        self._written[path] = text
        self._edits.pop(path, None)

    def append(self, path: str, more: str) -> None:
        if path in self._edits or self._written.get(path, _PROMISE).startswith(_PROMISE):
            self.edit(path, lambda text: text + more)
        else:
            self._written[path] += more

    def edit(self, path: str, rewrite: Rewrite | None) -> None:
        self._written.setdefault(path, _PROMISE + path)
        self._edits.setdefault(path, []).append(rewrite)
        if len(self._edits[path]) > _MAX_EDITS:
            self.write(path, UNKNOWN)

    def read(self, path: str, version: Version) -> str | None:
        if path not in self._written:
            return self._files.read(path) if is_known(path) else UNKNOWN
        text = self.loaded(self._written[path])
        for rewrite in () if version == Version.UNEDITED else self._edits.get(path, ()):
            text = rewrite(text) if rewrite else text if version == Version.ROUGH else UNKNOWN
        return text

    def promise(self, path: str) -> str:
        if path in self._edits or not (path in self._written or is_known(path)):
            return UNKNOWN
        return self._written.get(path, _PROMISE + path)

    def loaded(self, text: str) -> str:
        if text.startswith(_PROMISE) and is_known(path := text.removeprefix(_PROMISE)):
            found = self._files.read(path)
            return UNKNOWN if found is None else found
        return text

    def pipe_holding(self, text: str) -> str:
        """A name such as a process substitution has."""
        self._written[name := f"/dev/fd/{63 + len(self._written)}"] = text
        return name

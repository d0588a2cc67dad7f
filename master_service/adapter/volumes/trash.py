"""Folders that are gone at once and whole, and whose space comes back afterwards."""

import asyncio
import contextlib
import weakref
from pathlib import Path

from master_service.adapter.host.trees import remove_tree
from master_service.domain.identity import new_id
from master_service.usecase.background import Threads

_REMOVED_AT_ONCE = 2


class Trash:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._threads = Threads("trash", _REMOVED_AT_ONCE)
        self._removing: weakref.WeakValueDictionary[Path, asyncio.Lock] = weakref.WeakValueDictionary()

    def take(self, folder: Path, label: str) -> None:
        self._folder.mkdir(exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            folder.rename(self._folder / f"{label}-{new_id()}")

    async def empty(self, label: str = "") -> None:
        """Of what has that label, or of all. One that can't be removed keeps no other from it."""

        async def remove(folder: Path) -> None:
            async with self._removing.setdefault(folder, asyncio.Lock()):
                if folder.exists():
                    await self._threads.run(remove_tree, folder)

        for failure in await asyncio.gather(
            *map(remove, self._folder.glob(f"{label}*")), return_exceptions=True
        ):
            if failure:
                raise failure

"""The Stages port. It reads the upper layer itself, and takes no agent's word."""

import contextlib
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from master_service.adapter.host.folder import Folder
from master_service.adapter.volumes.folders import ChatStorage
from master_service.adapter.volumes.staging import branches, reverting
from master_service.adapter.volumes.staging.applying import (
    begin_applying,
    finish_applying,
    is_applying,
    left_by,
    record_applied,
    stage_merged,
)
from master_service.adapter.volumes.staging.comparing import Layers, Survey, with_hash
from master_service.adapter.volumes.staging.diffs import (
    as_shown,
    content_of,
    diff_of,
    name_bytes,
    unified_diff,
)
from master_service.adapter.volumes.staging.patches import write_patch
from master_service.adapter.volumes.staging.pruning import prune, undo
from master_service.adapter.volumes.staging.repository import Repository
from master_service.adapter.volumes.trash import Trash
from master_service.domain.changes import MAX_SHOWN_BYTES, Change, Page, Proposal, Reversal, Selection, Stage
from master_service.usecase.background import Threads
from sandward.wire.errors import Reason, Refusal, failure_reason, field_refusal

T = TypeVar("T")

_MAX_PAGE_BYTES = 2 * 2**20
_CHUNK_BYTES = 2**20
_AT_ONCE = 2


class LocalStages:
    def __init__(self, home: Path, trash: Trash) -> None:
        self._home = home
        self._trash = trash
        self._threads = Threads("stages", _AT_ONCE)
        # For the listings that are under way, by stage and by where their next page begins.
        self._surveys: dict[tuple[Stage, str], Survey] = {}

    async def has_changes(self, stage: Stage) -> bool:
        try:
            page = await self.page(stage, Selection(), after="", size=0, diffs=False)
        except Refusal:  # It can't be compared, so it may hold some.
            return await self._threads.run(lambda: any(self._chat(stage).upper.iterdir()))
        return page.more or page.refs_changed

    async def page(
        self, stage: Stage, selection: Selection, *, after: str, size: int, diffs: bool, hashed: bool = False
    ) -> Page:
        def page(layers: Layers) -> Page:
            found: list[Change] = []
            room, ignored = _MAX_PAGE_BYTES, 0
            with contextlib.closing(layers.changes(selection, after)) as changes:
                for change, place in changes:
                    if len(found) >= size or room < 0:
                        return Page(found, True, ignored)
                    if hashed and change.new and change.new.size <= MAX_SHOWN_BYTES:
                        change = with_hash(change, place)
                    diff = diff_of(change, layers.lower, layers.upper, hashed=hashed) if diffs else ""
                    found.append(replace(change, diff=diff))
                    room -= name_bytes(change) + len(found[-1].diff.encode())
                    ignored = layers.ignored_files
            return Page(found, False, layers.ignored_files, layers.survey.as_git and layers.refs_changed())

        if not self._chat(stage).upper.exists():
            return Page([], False)
        survey = self._surveys.pop((stage, after), None) or self._survey(stage)
        if (result := await self._with_layers(stage, page, survey)).more and result.changes:
            self._surveys = dict(
                [*self._surveys.items(), ((stage, result.changes[-1].path), survey)][-_AT_ONCE:]
            )
        return result

    async def propose(self, stage: Stage, selection: Selection) -> Proposal:
        def propose(layers: Layers) -> Proposal:
            def diff(change: Change) -> str:
                if change.merged:
                    old = content_of(layers.lower, change.path, change.old) or b""
                    return unified_diff(old, exact.merged[change.path])
                return diff_of(change, layers.lower, layers.upper, hashed=True)

            exact = layers.exactly(selection)
            in_place = layers.is_safe_while_mounted(exact.changes)
            shown = as_shown(exact.changes, diff)
            return Proposal(
                exact.changes, exact.digest, shown, in_place, layers.ignored_files, unmerged=exact.unmerged
            )

        return await self._with_layers(stage, propose)

    async def apply(
        self, stage: Stage, selection: Selection, digest: str, ticket_id: str, *, mounted: bool
    ) -> list[str]:
        def apply(layers: Layers) -> list[str]:
            survey, storage = layers.survey, layers.survey.storage
            if selection.branch:
                branches.deliver(_repository(survey), storage.stage, selection.branch, digest)
                record_applied(storage, ticket_id, [])
            elif left_by(storage, ticket_id) is None:
                if (exact := layers.exactly(selection)).digest != digest:
                    raise Refusal(
                        Reason.CHANGE_CONFLICT, "the changes are no longer those that the ticket showed"
                    )
                if exact.merged:
                    stage_merged(layers.upper, exact.changes, exact.merged)
                    survey.baseline.settle(layers.lower, exact.merged)
                partial = survey.as_git or bool(selection.exclude)
                begin_applying(storage, ticket_id, exact.changes, mounted=mounted, partial=partial)
                finish_applying(storage, survey.source)
            return left_by(storage, ticket_id) or []

        return await self._with_layers(stage, apply)

    async def left_by(self, storage_id: str, ticket_id: str) -> list[str] | None:
        return await self._in_a_thread(lambda: left_by(ChatStorage.of(self._home, storage_id), ticket_id))

    async def patch(self, stage: Stage, selection: Selection) -> AsyncGenerator[bytes, None]:
        with tempfile.TemporaryFile(dir=self._chat(stage).folder) as file:
            await self._with_layers(stage, lambda layers: write_patch(layers, selection, file))
            file.seek(0)
            while data := file.read(_CHUNK_BYTES):
                yield data

    async def bundle_command(self, stage: Stage, branch: str) -> list[str]:
        def command() -> list[str]:
            if branch:
                branches.check_name(_repository(survey), branch)
            return branches.bundle_command(survey.repository)

        survey = self._survey(stage)
        return await self._in_a_thread(command)

    async def propose_branch(self, stage: Stage, branch: str, bundle: AsyncIterator[bytes]) -> Proposal:
        storage = self._chat(stage)
        with tempfile.TemporaryFile(dir=storage.folder) as file:
            async for data in bundle:
                if file.tell() + len(data) > branches.MAX_BUNDLE_BYTES:
                    raise Refusal(Reason.TOO_MANY_CHANGES, "the commits take more than 1 GiB")
                file.write(data)
            # This runs beside the chat's other changes, and so leaves the layers alone.
            return await self._in_a_thread(
                lambda: branches.receive(_repository(self._survey(stage)), storage.stage, branch, file)
            )

    async def to_discard(self, stage: Stage, selection: Selection) -> list[str] | None:
        if not self._chat(stage).upper.exists():
            return None
        if not (selection.paths or selection.exclude):
            return []
        return await self._with_layers(stage, lambda layers: reverting.paths_to_discard(layers, selection))

    async def reversal(self, stage: Stage, paths: Sequence[str]) -> Reversal | None:
        return await self._with_layers(stage, lambda layers: reverting.reversal(layers, paths))

    async def confirm(self, stage: Stage, paths: Sequence[str], reversal: Reversal) -> bool:
        def confirm(layers: Layers) -> bool:
            if reverted := reverting.is_reverted(layers, paths):
                layers.survey.baseline.settle(layers.lower, reversal.restored)
            return reverted

        return await self._with_layers(stage, confirm)

    async def discard(self, stage: Stage, paths: Sequence[str]) -> None:
        def discard(layers: Layers) -> None:
            for path in paths:
                undo(layers.lower, layers.upper, path)
            prune(layers.lower, layers.upper)

        if not paths:
            if is_applying(self._chat(stage)):
                with contextlib.suppress(Refusal):
                    await self._with_layers(stage, bool)
            self._trash.take(self._chat(stage).stage, stage.storage_id)
            await self._trash.empty(stage.storage_id)
        elif self._chat(stage).upper.exists():
            await self._with_layers(stage, discard)

    def _chat(self, stage: Stage) -> ChatStorage:
        return ChatStorage.of(self._home, stage.storage_id)

    def _survey(self, stage: Stage) -> Survey:
        return Survey(storage := self._chat(stage), stage.folder or str(storage.workspace))

    async def _with_layers(self, stage: Stage, use: Callable[[Layers], T], survey: Survey | None = None) -> T:
        """First finishes any application that a crash interrupted."""
        known = survey or self._survey(stage)
        storage, source = known.storage, known.source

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
                return use(Layers(known, lower, upper))

        return await self._in_a_thread(run)

    async def _in_a_thread(self, work: Callable[[], T]) -> T:
        try:
            return await self._threads.run(work)
        except OSError as error:
            raise Refusal(
                failure_reason(error, Reason.FILE_UNSUITABLE), f"the staged changes can't be had: {error}"
            ) from error


def _repository(survey: Survey) -> Repository:
    if survey.repository:
        return survey.repository
    raise field_refusal(
        "branch", "the staged folder is not in a git repository of the caller's", Reason.WRONG_STATE
    )

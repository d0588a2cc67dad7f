"""What becomes of the staged changes of `sandward run`, whose stage ends with it."""

import asyncio
import contextlib
import os
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Callable

from master_service.adapter.grpc.change_messages import change_message
from master_service.adapter.one_shot import OneShotSandbox
from master_service.adapter.volumes.staging.git import require_git
from master_service.domain.changes import Page, Selection
from master_service.domain.policy import Review
from sandward.cli.changes import show_changes
from sandward.cli.printing import warn
from sandward.cli.questions import ask, has_terminal
from sandward.client.descriptions import change_line
from sandward.wire.errors import Reason, Refusal
from sandward.wire.home import sandward_home
from sandward.wire.text import ignored_files

_FAILED = 125
_INTERRUPTS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
_SHOWN_WHOLE, _LISTED, _NAMED = 30, 200, 5


def run_staged(one_shot: OneShotSandbox, arguments: Namespace, run: Callable[[], int], keeping: bool) -> int:
    """Unless `keeping`, they are discarded."""
    if not keeping:
        code = run()
        _say_what_is_discarded(one_shot)
        return code
    require_git()  # Before there is any work to lose.
    keeper = _Keeper(one_shot, arguments)
    try:
        code = run()
    except BaseException:
        keeper.finish(may_apply=False)
        raise
    # After an interrupt, the work may be half done.
    return code if keeper.finish(may_apply=code - 128 not in _INTERRUPTS) else code or _FAILED


def _say_what_is_discarded(one_shot: OneShotSandbox) -> None:
    with contextlib.suppress(Refusal):
        page = _page(one_shot, Selection(include_ignored=True), _NAMED, diffs=False)
        if lines := [change_line(change_message(each)) for each in page.changes]:
            names = ", ".join(lines) + " and more" * page.more
            warn(f"staged changes were discarded: {names}; to keep them, run with --apply or --patch FILE")


def _page(one_shot: OneShotSandbox, selection: Selection, size: int, *, diffs: bool) -> Page:
    return asyncio.run(one_shot.stages.page(one_shot.stage, selection, after="", size=size, diffs=diffs))


class _Keeper:
    def __init__(self, one_shot: OneShotSandbox, arguments: Namespace) -> None:
        self._one_shot, self._arguments = one_shot, arguments
        # A repository is never written as files. Its commits are saved apart.
        self._selection = Selection(exclude=(".git",), merge=one_shot.policy.review == Review.GIT)
        self._stem = sandward_home() / "patches" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"

    def finish(self, *, may_apply: bool) -> bool:
        """Whether all went as the user asked."""
        self._save_commits()
        self._one_shot.stop()
        try:
            page = _page(self._one_shot, self._selection, _LISTED, diffs=False)
            if page.ignored_files:
                warn(f"{ignored_files(page.ignored_files)} discarded")
            if not page.changes:
                return self._save_patch() if self._arguments.patch else True
            if may_apply and self._is_wanted(page):
                if self._apply():
                    return True
                self._save_patch()
                return False
            return self._save_patch()
        except (Refusal, OSError, KeyboardInterrupt) as error:
            self._stem.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            copy = self._one_shot.move_stage(self._stem)
            warn(f"{str(error) or 'interrupted'}; the changed files are in {copy}")
            return False

    def _is_wanted(self, page: Page) -> bool:
        if self._arguments.apply or self._arguments.patch or not has_terminal():
            return bool(self._arguments.apply)
        whole = len(page.changes) <= _SHOWN_WHOLE
        shown = _page(self._one_shot, self._selection, _SHOWN_WHOLE, diffs=True) if whole else page
        with contextlib.redirect_stdout(sys.stderr):
            show_changes(list(map(change_message, shown.changes)), Namespace(json=False, stat=not whole))
        more = " There are more than these." * page.more
        with contextlib.suppress(KeyboardInterrupt, OSError):
            folder = self._one_shot.stage.folder
            question = f"sandward:{more} Apply the changes to {folder}? If not, a patch is saved."
            return ask(f"{question} [y/N] ") in ("y", "yes")
        return False

    def _apply(self) -> bool:
        stages, stage = self._one_shot.stages, self._one_shot.stage
        try:
            proposal = asyncio.run(stages.propose(stage, self._selection))
            left = asyncio.run(stages.apply(stage, self._selection, proposal.digest, "run", mounted=False))
        except Refusal as refusal:
            left = [str(refusal)]
        warn(f"not applied: {'; '.join(left[:_NAMED])}" if left else f"applied the changes to {stage.folder}")
        return not left

    def _save_patch(self) -> bool:
        """Where the user said, if it can be written there."""
        if given := self._arguments.patch:
            try:
                self._write_patch(given)
                return True
            except OSError as error:
                warn(f"{given}: {error.strerror}")
        self._stem.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._write_patch(path := f"{self._stem}.patch")
        warn(f"the changes are saved as a patch; to take them: git apply {path}")
        return not given

    def _write_patch(self, path: str) -> None:
        async def write() -> None:
            with contextlib.nullcontext(sys.stdout.buffer) if path == "-" else open(path, "wb") as file:
                try:
                    async for part in self._one_shot.stages.patch(self._one_shot.stage, self._selection):
                        file.write(part)
                except Refusal as refusal:
                    if refusal.reason != Reason.CHANGES_NOT_FOUND:
                        raise

        asyncio.run(write())

    def _save_commits(self) -> None:
        is_linked = os.path.isfile(os.path.join(self._one_shot.stage.folder, ".git"))
        if not (is_linked or self._one_shot.has_staged(".git/objects")):
            return
        try:
            bundle = asyncio.run(self._one_shot.bundle(self._stem.with_suffix(".bundle")))
        except (Refusal, OSError) as error:
            if "empty bundle" not in str(error):
                warn(f"its commits could not be saved: {error}")
        else:
            warn(f"its commits are saved; to take those of its HEAD: git fetch {bundle} HEAD:NEW_BRANCH")

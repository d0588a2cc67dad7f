"""What the console shows over its inbox: a question, a confirmation, and a task's sandbox."""

import posixpath
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, Label, OptionList, Static

from sandward.agent.v1.file_pb2 import FileInfo
from sandward.client import AsyncClient, AsyncSandbox, SandwardError
from sandward.client.descriptions import describe_action, describe_entry
from sandward.wire.text import visible, visible_lines

_PREVIEW_BYTES = 64 * 1024
_SHOWN_ENTRIES, _SHOWN_ACTIONS = 2000, 50


class Question(ModalScreen[str | None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape", "dismiss(None)", "Back")]

    def __init__(self, prompt: str, typed: str = "") -> None:
        super().__init__()
        self._prompt = prompt
        self._typed = typed

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Label(Text(self._prompt))
            yield Input(self._typed, select_on_focus=False)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)


class Confirmation(ModalScreen[bool]):
    def __init__(self, prompt: str) -> None:
        super().__init__()
        self._prompt = prompt

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Label(Text(f"{self._prompt}\n\ny, a or Enter confirms. Any other key goes back."))

    def on_key(self, event: events.Key) -> None:
        event.stop()
        if self.is_active:
            self.dismiss(event.key in ("y", "a", "enter"))


class SandboxView(ModalScreen[None]):
    """Its latest actions and its files, on a lease that only reads."""

    BINDINGS: ClassVar[list[BindingType]] = [("escape", "dismiss(None)", "Back")]

    def __init__(self, client: AsyncClient, task_id: str, user: str) -> None:
        super().__init__()
        self._client = client
        self._task_id = task_id
        self._user = user
        self._sandbox: AsyncSandbox | None = None
        # For each row, the path that it opens and whether that is a folder. No path stands for the actions.
        self._rows: list[tuple[str, bool]] = []
        self.preview = Static("Opening the sandbox...")

    def compose(self) -> ComposeResult:
        self._list = OptionList()
        yield Horizontal(self._list, VerticalScroll(self.preview))
        yield Footer()

    def on_mount(self) -> None:
        self.run_worker(self._open(".", is_folder=True), exclusive=True)

    async def on_unmount(self) -> None:
        if self._sandbox:
            await self._sandbox.close()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        path, is_folder = self._rows[event.option_index]
        self.run_worker(self._open(path, is_folder=is_folder), exclusive=True)

    async def _open(self, path: str, *, is_folder: bool) -> None:
        try:
            self._sandbox = self._sandbox or await self._client.look_into(
                self._task_id, on_behalf_of=self._user
            )
            if is_folder:
                await self._list_folder(self._sandbox, path)
            text = await (
                _actions(self._sandbox) if is_folder or not path else _start_of(self._sandbox, path)
            )
        except SandwardError as error:
            text = str(error)
        self.preview.update(Text(visible_lines(text.expandtabs(4))))

    async def _list_folder(self, sandbox: AsyncSandbox, path: str) -> None:
        folder = (await sandbox.files.stat(path)).path
        entries = await sandbox.files.list_folder(folder)
        shown = entries[:_SHOWN_ENTRIES]
        self._rows = [("", False), (posixpath.dirname(folder), True)]
        self._rows += [(each.path, each.type == FileInfo.TYPE_DIRECTORY) for each in shown]
        count = f" (the first {len(shown)} of {len(entries)})" * (len(shown) < len(entries))
        lines = ["Latest actions", visible(f".. out of {folder}{count}"), *map(describe_entry, shown)]
        self._list.set_options(map(Text, lines)).highlighted = 0


async def _actions(sandbox: AsyncSandbox) -> str:
    latest = (await sandbox.list_actions())[-_SHOWN_ACTIONS:]
    return "\n".join(map(describe_action, latest)) or "Nothing has run since this sandbox started."


async def _start_of(sandbox: AsyncSandbox, path: str) -> str:
    data = await sandbox.files.read(path, limit=_PREVIEW_BYTES)
    cut = f"\n[These are its first {_PREVIEW_BYTES} bytes.]" * (len(data) == _PREVIEW_BYTES)
    return f"{visible(path)}\n\n{data.decode(errors='replace')}{cut}"

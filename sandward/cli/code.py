"""code run, create, list, restart and rm."""

import mimetypes
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from sandward.agent.v1.interpreter_pb2 import CodeContext
from sandward.cli.actions import leased
from sandward.cli.printing import print_list, warn
from sandward.client import CodeError, Display, Execution, Printed, exit_code_of
from sandward.wire.errors import field_refusal

_COLUMNS: dict[str, Callable[[CodeContext], str]] = {
    "CONTEXT": lambda context: context.context_id,
    "LANGUAGE": lambda context: context.language,
    "CWD": lambda context: context.cwd,
}


def run(arguments: Namespace) -> int:
    code = _source(arguments)
    if arguments.save:
        arguments.save.mkdir(parents=True, exist_ok=True)
    with leased(arguments.chat, "execute") as sandbox:
        execution = sandbox.interpreter.start(
            code,
            context_id=arguments.context,
            language=arguments.language,
            env=dict(arguments.env),
            timeout=arguments.timeout,
            lossless=True,
        )
        try:
            _print(execution, arguments.save)
        except (KeyboardInterrupt, OSError):
            execution.detach()
            execution.cancel()
            raise
        return exit_code_of(execution.action)


def create(arguments: Namespace) -> None:
    with leased(arguments.chat, "execute") as sandbox:
        print(sandbox.interpreter.create_context(language=arguments.language, cwd=arguments.cwd).context_id)


def ls(arguments: Namespace) -> None:
    with leased(arguments.chat, "execute") as sandbox:
        print_list(sandbox.interpreter.list_contexts(), _COLUMNS, as_json=arguments.json)


def restart(arguments: Namespace) -> None:
    with leased(arguments.chat, "execute") as sandbox:
        sandbox.interpreter.restart_context(arguments.context)


def rm(arguments: Namespace) -> None:
    with leased(arguments.chat, "execute") as sandbox:
        sandbox.interpreter.delete_context(arguments.context)


def _source(arguments: Namespace) -> str:
    if arguments.code is not None:
        return str(arguments.code)
    try:
        return str((arguments.file.read_bytes() if arguments.file else sys.stdin.buffer.read()).decode())
    except UnicodeDecodeError:
        raise field_refusal(str(arguments.file or "stdin"), "is not UTF-8") from None


def _print(execution: Execution, folder: Path | None) -> None:
    displays, said = 0, ""
    for event in execution.events():
        match event:
            case Printed(stream, text):
                print(text, end="", file=sys.stderr if stream == "stderr" else sys.stdout, flush=True)
            case Display():
                displays += 1
                _show(event, folder, f"{execution.action.action_id}-{displays}")
            case CodeError() if event.traceback:
                print(event.traceback, file=sys.stderr)
                said = f"raised {event.name}"
    if (message := execution.action.result.message) and message != said:
        warn(message)


def _show(display: Display, folder: Path | None, name: str) -> None:
    if "text/plain" in display.data:
        print(display.data["text/plain"].decode(), flush=True)
    for kind in sorted(display.data.keys() - {"text/plain"}):
        if folder:
            path = folder / (name + (mimetypes.guess_extension(kind) or "." + kind.replace("/", "-")))
            path.write_bytes(display.data[kind])
            warn(f"wrote {path}")
        elif kind.startswith("image/"):
            warn(f"it showed an {kind}; --save DIR keeps those")
    for kind in display.omitted:
        warn(f"its {kind} was left out")

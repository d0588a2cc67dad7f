"""Starts ipykernel as workload, in whichever Python runs this: kernel.py CONNECTION_FILE BROUGHT_PACKAGES.

Exits with 0 if that Python has no ipykernel, and can't use the one that Sandward brings. A request's metadata
holds `python`, which is the cell as the gate has read it, and `env`, its variables.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import site
import sys
from typing import Any

_PIECE_CHARACTERS = 2**17
# Not in the home folder, which may be the workspace.
_SETTINGS = "/tmp/.sandward-ipython"


def main(connection_file: str, brought: str) -> None:
    sys.path[:] = [each for each in sys.path if each != os.path.dirname(__file__)]
    is_brought = not importlib.util.find_spec("ipykernel")
    sys.path += [brought] * is_brought
    try:
        zmq, kernelapp = map(importlib.import_module, ("zmq", "ipykernel.kernelapp"))
    except (ImportError, SyntaxError):
        if is_brought:
            return
        raise
    bind = zmq.Socket.bind

    def bind_without_a_limit(socket: Any, address: str) -> Any:
        socket.sndhwm = 0  # Else output that waits for a slow reader is dropped.
        return bind(socket, address)

    zmq.Socket.bind = bind_without_a_limit
    os.makedirs(os.environ.setdefault("IPYTHONDIR", _SETTINGS), exist_ok=True)
    app = kernelapp.IPKernelApp.instance()
    app.initialize(
        [
            *("-f", connection_file),
            "--HistoryManager.enabled=False",
            "--InteractiveShell.display_page=True",
            # The agent reads those descriptors itself, and so loses nothing at a cell's end.
            "--IPKernelApp.capture_fd_output=False",
            "--log-level=CRITICAL",
        ]
    )
    zmq.Socket.bind = bind
    for fd, stream in enumerate((sys.stdout, sys.stderr), 1):
        vars(stream)["fileno"] = lambda fd=fd: fd
    _send_text_in_pieces(app.session)
    _obey_metadata(app.kernel, brought)
    sys.argv[:] = [""]
    app.start()


def _send_text_in_pieces(session: Any) -> None:
    """The agent takes a message only up to a size."""
    send = session.send

    def in_pieces(socket: Any, message: Any, *others: Any, **options: Any) -> Any:
        if not (isinstance(message, dict) and message.get("msg_type") == "stream"):
            return send(socket, message, *others, **options)
        text = message["content"]["text"]
        for start in range(0, len(text), _PIECE_CHARACTERS):
            content = {**message["content"], "text": text[start : start + _PIECE_CHARACTERS]}
            send(socket, {**message, "content": content}, *others, **options)
        return message

    session.send = in_pieces


def _obey_metadata(kernel: Any, brought: str) -> None:
    execute, transform = kernel.shell_handlers["execute_request"], kernel.shell.transform_cell

    async def execute_request(stream: Any, ident: Any, request: Any) -> None:
        code = request["content"]["code"]
        python = request["metadata"]["python"]
        env = request["metadata"]["env"]
        before = {name: os.environ.get(name) for name in env}
        try:
            kernel.shell.transform_cell = lambda cell: python if cell == code else transform(cell)
            os.environ.update(env)
            _notice_installs(brought)
            await execute(stream, ident, request)
        finally:
            for name, value in before.items():
                os.environ.pop(name, None)
                os.environ.update({} if value is None else {name: value})

    kernel.shell_handlers["execute_request"] = execute_request
    kernel.shell.automagic = False


def _notice_installs(brought: str) -> None:
    """Python leaves the user's own packages off its path, if their folder is made only after its start."""
    importlib.invalidate_caches()
    own = site.getusersitepackages()
    if site.ENABLE_USER_SITE and own not in sys.path and os.path.isdir(own):
        site.addsitedir(own)
        sys.path.sort(key=lambda each: each == brought)


if __name__ == "__main__":
    main(*sys.argv[1:])

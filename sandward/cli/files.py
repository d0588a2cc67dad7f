"""upload and download."""

import contextlib
import io
import sys
from argparse import Namespace
from collections.abc import Iterator

from tqdm import tqdm

from sandward.cli.actions import leased
from sandward.cli.printing import warn
from sandward.client.transfer import Progress
from sandward.wire.text import visible


def upload(arguments: Namespace) -> int:
    with leased(arguments.chat, "read", "write") as sandbox:
        if arguments.local == "-":
            # Unbuffered: Python aborts at exit if a thread is still reading through sys.stdin's buffer.
            sandbox.files.write(arguments.remote, io.FileIO(0, closefd=False))
            return 0
        with _progress_bar() as progress:
            left_out = sandbox.files.upload(arguments.local, arguments.remote, progress=progress)
    return _report(left_out)


def download(arguments: Namespace) -> int:
    with leased(arguments.chat, "read") as sandbox:
        if arguments.local == "-":
            sys.stdout.buffer.writelines(sandbox.files.stream(arguments.remote))
            return 0
        with _progress_bar() as progress:
            left_out = sandbox.files.download(arguments.remote, arguments.local, progress=progress)
    return _report(left_out)


@contextlib.contextmanager
def _progress_bar() -> Iterator[Progress]:
    # With disable=None, it is drawn only on a terminal.
    with tqdm(unit="B", unit_scale=True, unit_divisor=1024, disable=None) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield progress


def _report(left_out: list[str]) -> int:
    for line in left_out:
        warn(f"left out {visible(line)}")
    return 1 if left_out else 0

"""A process that clears away all that a run of the tests has made, however that run ends.

Sandboxes outlive their masters by design, so no signal to the run reaches them. But all that the run starts
inherits a mark, a resource limit that Linux ignores; and its temporary files are all in one folder. The
janitor is in neither the run's session nor its tree of processes, and acts when the run has gone.
"""

import contextlib
import os
import re
import resource
import secrets
import select
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from master_service.adapter.host import kernel
from master_service.adapter.host.trees import remove_tree
from tests.support.processes import is_alive

_FOLDER_VARIABLE, _DISCARDED = "TEST_FOLDER", "discarded"


@contextlib.contextmanager
def watching(owner=None):
    """Around the run. If the process `owner` ends first, the run is ended too."""
    mark, limits = 2**60 + secrets.randbits(56), resource.getrlimit(resource.RLIMIT_RSS)
    ours, theirs = socket.socketpair()
    ends = [kernel.pidfd_open(int(each)) for each in (os.getpid(), owner) if each]
    with theirs:
        argv = [sys.executable, "-m", __name__, *map(str, (mark, *ends))]
        checkout = Path(__file__).parents[2]
        subprocess.run(argv, cwd=checkout, stdin=theirs, stdout=theirs, pass_fds=ends, check=True)
    for each in ends:
        os.close(each)
    with ours, ours.makefile() as answers:
        folder = answers.readline().removesuffix("\n")
        assert folder, "the janitor did not start"
        os.environ["TMPDIR"] = os.environ[_FOLDER_VARIABLE] = tempfile.tempdir = folder
        resource.setrlimit(resource.RLIMIT_RSS, (mark, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_RSS, limits)
            ours.shutdown(socket.SHUT_WR)
            assert answers.readline() == "clean\n", f"{folder} could not be cleared away"


def run_folder():
    return Path(os.environ[_FOLDER_VARIABLE])


def discard(folder):
    """The janitor removes it meanwhile, as a disk may take seconds to."""
    folder.rename(run_folder() / _DISCARDED / secrets.token_hex(8))


def marked(mark):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f" {mark} " in (process / "limits").read_text() and is_alive(process.name):
                found.append(int(process.name))
    return found


def _end_processes(mark):
    while pids := marked(mark):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        select.select([], [], [], 0.05)


def _remove_cgroups(folder):
    for depth in range(1, 5):
        for record in folder.glob(f"{'*/' * depth}run/*/*/cgroups"):
            is_ours = record.resolve().is_relative_to(folder)  # A test's link may lead anywhere.
            for group in record.read_text().splitlines() if is_ours else ():
                with contextlib.suppress(OSError):
                    os.rmdir(group)


def _unmount(folder):
    points = re.findall(rb"(?m)^(?:\S+ ){4}(\S+)", Path("/proc/self/mountinfo").read_bytes())
    for point in reversed(points):
        path = re.sub(rb"\\(\d{3})", lambda escape: bytes([int(escape[1], 8)]), point)
        if path.startswith(bytes(folder) + b"/"):
            subprocess.run(["umount", "--lazy", path])


def _remove_aliases(folder):
    """A master reaches a deep state folder's sockets by a link in /tmp."""
    for alias in Path("/tmp").glob("sandward-*"):
        with contextlib.suppress(OSError):
            if alias.readlink().is_relative_to(folder):
                alias.unlink()


def _serve(mark, *ends):
    # A run may be started by another run's test, whose janitor must leave this one to its work.
    resource.setrlimit(resource.RLIMIT_RSS, (resource.getrlimit(resource.RLIMIT_RSS)[1],) * 2)
    folder = Path(tempfile.mkdtemp(prefix="sw-")).resolve()
    try:
        folder.chmod(0o1777)  # Some masters are another user.
        (folder / _DISCARDED).mkdir()
        print(folder, flush=True)
        while not select.select([sys.stdin, *ends], [], [], 0.2)[0]:
            if discarded := next((folder / _DISCARDED).iterdir(), None):
                with contextlib.suppress(OSError):  # It is tried again, and reported at the end.
                    remove_tree(discarded)
    finally:
        _end_processes(mark)
        try:
            _remove_cgroups(folder)
        finally:
            _unmount(folder)
            _remove_aliases(folder)
            remove_tree(folder)
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), b"clean\n")


if __name__ == "__main__":
    os.setsid()
    if not os.fork():
        _serve(*map(int, sys.argv[1:]))

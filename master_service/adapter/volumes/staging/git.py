"""Runs git on the host: in the caller's own repository, or in a scratch one. Never on a stage.

The caller's configuration may once have been within a workload's reach. So only commands that run no filter,
hook, pager or transport are given to that repository, and all else is done in a scratch one that borrows its
objects.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from sandward.wire.errors import Reason, Refusal
from sandward.wire.text import visible_lines

SECONDS = 300
_SETTINGS = ("core.fsmonitor=", "core.hooksPath=/dev/null", "core.bigFileThreshold=32m", "pack.threads=1")
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
}
_USERS_OWN = ("HOME", "XDG_CONFIG_HOME")
# A small pack can unpack to any size.
_LIMITED = ("/bin/sh", "-c", 'ulimit -d 2097152 2>/dev/null; exec "$@"', "git")


class GitFailed(Refusal):
    def __init__(self, words: str, stderr: bytes) -> None:
        said = visible_lines(stderr[-1000:].decode(errors="replace").strip())
        super().__init__(Reason.FILE_UNSUITABLE, f"git {words} failed: {said}")


def require_git() -> str:
    if found := shutil.which("git"):
        return found
    raise Refusal(Reason.POLICY_UNENFORCEABLE, "this needs git on the master's host; install it")


@dataclass(frozen=True)
class Git:
    folder: str
    # For `subprocess`, where a master that is root acts as the folder's owner.
    identity: dict[str, Any] = field(default_factory=dict)
    reads_users_config: bool = False

    def run(self, *words: str, stdin: bytes | IO[bytes] = b"", stdout: IO[bytes] | None = None) -> bytes:
        """Raises GitFailed."""
        done = self.attempt(*words, stdin=stdin, stdout=stdout)
        if done.returncode:
            raise GitFailed(words[0], done.stderr)
        return done.stdout or b""

    def text(self, *words: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*words, stdin=stdin)).removesuffix("\n")

    def attempt(
        self, *words: str, stdin: bytes | IO[bytes] = b"", stdout: IO[bytes] | None = None
    ) -> "subprocess.CompletedProcess[bytes]":
        streams: dict[str, Any] = {"input" if isinstance(stdin, bytes) else "stdin": stdin}
        streams |= {"stdout": stdout or subprocess.PIPE, "stderr": subprocess.PIPE}
        try:
            return subprocess.run(**self.arguments(*words), **streams, timeout=SECONDS)
        except subprocess.TimeoutExpired:
            raise GitFailed(words[0], b"it took more than %d s" % SECONDS) from None

    def arguments(self, *words: str) -> dict[str, Any]:
        own = {
            name: os.environ[name] for name in _USERS_OWN if name in os.environ and self.reads_users_config
        }
        settings = [word for each in _SETTINGS for word in ("-c", each)]
        argv = [*_LIMITED, require_git(), "--no-pager", *settings, *words]
        return {"args": argv, "cwd": self.folder, "env": _ENVIRONMENT | own, **self.identity}


@contextlib.contextmanager
def scratch_repository(parent: Path, object_format: str = "sha1") -> Iterator[Git]:
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=parent) as folder:
        (git := Git(folder)).run("init", "--quiet", "--template=", f"--object-format={object_format}")
        yield git

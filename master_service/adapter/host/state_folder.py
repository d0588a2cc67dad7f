"""The master's home: its lock, its secrets, and the files by which local clients find it."""

import contextlib
import fcntl
import os
import re
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from master_service.domain.tokens import new_api_token
from sandward.wire.errors import Reason, Refusal, failure_reason
from sandward.wire.home import TOKEN_FILE


@dataclass(frozen=True, repr=False)
class Secrets:
    api_token: str
    signing_key: str


@contextlib.contextmanager
def claim(home: Path, role: str) -> Iterator[bool]:
    """Make the folder private. Gives whether this process is the only one with that role in it."""
    home.mkdir(parents=True, exist_ok=True)
    home.chmod(0o700)
    with open(home / f"{role}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            alone = True
        except BlockingIOError:
            alone = False
        yield alone


def load_secrets(home: Path) -> Secrets:
    api_token = _secret("API_TOKEN", home / TOKEN_FILE, new_api_token)
    if not re.fullmatch("[!-~]+", api_token):
        raise Refusal(Reason.INVALID_FIELD, "the API token must be printable ASCII with no spaces")
    return Secrets(api_token, _secret("SIGNING_KEY", home / "signing_key", lambda: secrets.token_hex(32)))


def make_run_folder(path: Path) -> None:
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        problem = f"its folders can't be made: {error.strerror}"
        raise Refusal(failure_reason(error, Reason.LAUNCH_FAILED), problem) from error


def write_private(path: Path, text: str) -> None:
    draft = path.with_name(path.name + ".new")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text + "\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _secret(name: str, path: Path, generate: Callable[[], str]) -> str:
    for prefix in ("SANDWARD_", "APP_"):
        if value := os.environ.get(prefix + name, "").strip():
            return value
    with open(path.with_name("secrets.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # An escalation worker may be starting at the same moment.
        if not path.exists():
            write_private(path, generate())
    if value := path.read_text("utf-8-sig").strip():
        return value
    raise Refusal(Reason.INVALID_FIELD, f"{path} is empty; restore it, or remove it to have a new one made")

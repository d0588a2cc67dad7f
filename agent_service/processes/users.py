"""Shows a process as another user of the image, with no more right than it had.

Each user is a user namespace in which the sandbox's one real user has that number. So a process sees itself,
and every file of the sandbox's, as that user's. It enters the namespace between its fork and its exec, and
gives up the capabilities that this grants. "root" is also told that each change of owner or user has worked.
"""

import contextlib
import functools
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass, field

from agent_service.confine import libc
from agent_service.confine.privileges import drop_all_capabilities
from agent_service.confine.seccomp import pretend_to_be_root
from agent_service.confine.syscalls import SYSCALLS
from agent_service.processes.fork_spawn import ForkSpawn
from sandward.wire.accounts import Account, find_account
from sandward.wire.boot import AGENT_CODE, HOME, bundled
from sandward.wire.errors import field_refusal

_CLONE_NEWUSER = 0x10000000
_MAX_USERS, _MAX_TABLE_BYTES = 64, 2**20


@dataclass
class Users:
    # One that can be written.
    proc: int
    # What the filter lets through.
    _key: int
    default: Account
    _namespaces: dict[tuple[int, int], int] = field(default_factory=dict)

    def find(self, user: str) -> Account:
        if account := find_account(user, _table("passwd"), _table("group")):
            return account
        raise field_refusal("user", f"the sandbox has no user {user[:100]!r}")

    def entering(self, account: Account) -> Callable[[], None] | None:
        """What a forked child calls to be shown as that user. None for the agent's own."""
        if (ids := (account.uid, account.gid)) == (os.geteuid(), os.getegid()):
            return None
        if ids not in self._namespaces:
            if len(self._namespaces) >= _MAX_USERS:
                os.close(self._namespaces.pop(next(iter(self._namespaces))))
            self._namespaces[ids] = self._make(*ids)
        return functools.partial(self._enter, self._namespaces[ids], account.uid == 0)

    def _enter(self, namespace: int, is_root: bool) -> None:
        libc.call("syscall", SYSCALLS["setns"], namespace, _CLONE_NEWUSER, 0, 0, self._key)
        drop_all_capabilities()
        if is_root:
            pretend_to_be_root()

    def _make(self, uid: int, gid: int) -> int:
        """By way of a process that has exec'd: the maps of a copy of the agent could not be opened."""

        def unshare() -> None:
            libc.call("syscall", SYSCALLS["unshare"], _CLONE_NEWUSER, 0, 0, 0, self._key)
            drop_all_capabilities()

        with contextlib.ExitStack() as stack:
            for end in (ends := os.pipe()):
                stack.callback(os.close, end)
            argv = bundled(AGENT_CODE, "cat")
            pid = ForkSpawn(None, prepare=unshare)(argv[0], argv, {}, (ends[0], os.devnull, os.devnull))
            stack.callback(os.kill, pid, signal.SIGKILL)
            maps = {
                "setgroups": "deny",
                "uid_map": f"{uid} {os.geteuid()} 1",
                "gid_map": f"{gid} {os.getegid()} 1",
            }
            for name, text in maps.items():
                stack.callback(os.close, fd := os.open(f"{pid}/{name}", os.O_WRONLY, dir_fd=self.proc))
                os.write(fd, text.encode())
            return os.open(f"{pid}/ns/user", os.O_RDONLY, dir_fd=self.proc)


def variables_of(account: Account) -> dict[str, str]:
    """In a writable root."""
    has_home = account.home not in ("", "/") and os.path.isdir(account.home)
    return {"HOME": account.home if has_home else HOME, "USER": account.name, "LOGNAME": account.name}


def _table(name: str) -> str:
    with (
        contextlib.suppress(OSError),
        open(os.open(f"/etc/{name}", os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file,
    ):
        return os.fsdecode(file.read(_MAX_TABLE_BYTES) or b"")
    return ""

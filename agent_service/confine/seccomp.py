"""The seccomp filter, which the agent puts on itself and so on everything that it starts."""

import contextlib
import ctypes
import errno
import fcntl
import os
import socket
import stat
import struct
from collections.abc import Iterator
from typing import NamedTuple

from agent_service.confine import libc
from agent_service.confine.syscalls import AUDIT_ARCH, SYSCALLS
from sandward.wire.boot import ROOT_STAND_IN

# Linux ignores this limit, so it is free to mark each action's processes. See processes/lineage.py.
RLIMIT_LOCKS = 10
CREATING_FLAGS = os.O_CREAT | os.O_TMPFILE & ~os.O_DIRECTORY

_PR_SET_SECCOMP, _MODE_FILTER = 22, 2
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE_RECV = 1, 0x08, 0x20
_LOAD, _RETURN = 0x20, 0x06
_EQUALS, _AT_LEAST, _HAS_BITS = 0x15, 0x35, 0x45
_ALLOW, _NOTIFY, _ERRNO, _KILL_PROCESS = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
_NUMBER_OFFSET, _ARCH_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16
_X32_BIT = 0x40000000
_CLONE_NEW_ANY = 0x7E020000
_CLONE_NEWTIME = 0x80
_TIOCSTI, _TIOCLINUX = 0x5412, 0x541C

_FORBIDDEN = """
    acct add_key bpf delete_module finit_module fsconfig fsmount fsopen fspick init_module kexec_file_load
    kexec_load keyctl mount mount_setattr move_mount open_by_handle_at open_tree perf_event_open pivot_root
    quotactl reboot request_key setns swapoff swapon syslog umount2 userfaultfd
"""
# A filter can't read their arguments. Told that they don't exist, programs use the older calls.
_ABSENT = "clone3 io_uring_setup"
_MODE_ARGUMENT = {
    "chmod": 1,
    "fchmod": 1,
    "fchmodat": 2,
    "fchmodat2": 2,
    "creat": 1,
    "mknod": 1,
    "mknodat": 2,
}
_PRETENDED = """
    capset chown fchown fchownat lchown setfsgid setfsuid setgid setgroups setregid setresgid setresuid
    setreuid setuid
"""
_OPEN_FLAGS_ARGUMENT = {"open": 1, "openat": 2}


class _Test(NamedTuple):
    """Compares one half of an argument."""

    argument: int
    comparison: int
    value: int
    holds: bool = True
    high: bool = False


class _Rule(NamedTuple):
    """Applies if all its tests pass. The first rule that applies decides."""

    syscall: str
    tests: tuple[_Test, ...] = ()
    verdict: int = _ERRNO | errno.EPERM


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def install_filter(key: int, mark: int, *, may_notify: bool, renames: bool, users: bool) -> int | None:
    """`mark` is the limit that only the holder of `key`, a secret 64-bit number, may change.

    Gives the descriptor for notifications.py, if the kernel has what that needs. With `renames`, it gets
    each of those too, and must be answered by a thread of its own, as the agent's come to it as well. With
    `users`, the holder of the key may make and enter user namespaces, and modes.py gets its calls.
    """

    def program(notifying: bool) -> object:
        return _program(_rules(key, mark, notifying, renames, users))

    if may_notify:
        # Before Linux 5.19 a signal would restart a call that the agent had already made. And of all the
        # filters on a process, only one may have a listener.
        with contextlib.suppress(OSError):
            flags = _NEW_LISTENER | _WAIT_KILLABLE_RECV
            return libc.call("syscall", SYSCALLS["seccomp"], _SET_MODE_FILTER, flags, program(True))
    libc.prctl(_PR_SET_SECCOMP, _MODE_FILTER, program(False))
    return None


def pretend_to_be_root() -> None:
    """A second filter, under which a change of owner or user, or a new device, succeeds and does nothing."""
    rules = [_Rule(name, verdict=_ERRNO) for name in _PRETENDED.split()]
    for name in (
        "mknod",
        "mknodat",
    ):  # The bit is in both kinds of device, and in nothing else that it makes.
        rules.append(_Rule(name, (_Test(_MODE_ARGUMENT[name], _HAS_BITS, stat.S_IFCHR),), _ERRNO))
    libc.prctl(_PR_SET_SECCOMP, _MODE_FILTER, _program(iter(rules)))


def _program(rules: Iterator[_Rule]) -> object:
    code = b"".join(_compile(rules))
    return ctypes.byref(_Program(len(code) // 8, code))


def set_id_bits() -> int:
    """A setuid file left in a workspace would lend its owner's rights to anyone on the host.

    Shared folders are setgid, and tools copy that bit, so only root's group is guarded.
    """
    # An image shows the group by a number of its own. A master that is root maps them all, and no other does.
    may_be_roots = os.getegid() in (0, ROOT_STAND_IN) or _shown_for_roots_group() == os.getegid()
    return stat.S_ISUID | (stat.S_ISGID if may_be_roots else 0)


def _shown_for_roots_group() -> int | None:
    with contextlib.suppress(OSError), open("/proc/self/gid_map") as gid_map:
        lines = [each.split() for each in gid_map]
        return next((int(shown) for shown, real, _ in lines if real == "0" and len(lines) > 1), None)
    return None


def _rules(key: int, mark: int, notifying: bool, renames: bool, users: bool) -> Iterator[_Rule]:
    has_key = (_Test(4, _EQUALS, key & 0xFFFFFFFF), _Test(4, _EQUALS, key >> 32, high=True))
    yield from (_Rule(name, has_key, _ALLOW) for name in ("setns", "unshare") if users)
    yield from (_Rule(name) for name in _FORBIDDEN.split())
    yield from (_Rule(name, verdict=_ERRNO | errno.ENOSYS) for name in _ABSENT.split())
    yield _Rule("clone", (_Test(0, _HAS_BITS, _CLONE_NEW_ANY),))
    yield _Rule("unshare", (_Test(0, _HAS_BITS, _CLONE_NEW_ANY | _CLONE_NEWTIME),))
    yield from (_Rule("ioctl", (_Test(1, _EQUALS, request),)) for request in (_TIOCSTI, _TIOCLINUX))
    # A lease on a file makes whoever opens it wait, the agent too.
    yield _Rule("fcntl", (_Test(1, _EQUALS, fcntl.F_SETLEASE),))
    # No network namespace confines vsock, and AF_ALG is kernel attack surface that few programs need.
    for family in (socket.AF_VSOCK, socket.AF_ALG):
        yield _Rule("socket", (_Test(0, _EQUALS, family),), _ERRNO | errno.EAFNOSUPPORT)

    set_id = set_id_bits()
    yield from [_Rule("fchmodat", has_key, _ALLOW)] * (notifying and users)
    for name, mode in _MODE_ARGUMENT.items():
        if notifying and users and "chmod" in name:
            yield _Rule(name, (_Test(mode, _HAS_BITS, stat.S_ISUID | stat.S_ISGID),), _NOTIFY)
        yield _Rule(name, (_Test(mode, _HAS_BITS, set_id),))
        if notifying and users and renames and "chmod" in name:
            yield _Rule(name, (_Test(mode, _HAS_BITS, stat.S_IWUSR, holds=False),), _NOTIFY)
    for name, flags in _OPEN_FLAGS_ARGUMENT.items():
        creates = _Test(flags, _HAS_BITS, CREATING_FLAGS)
        yield _Rule(name, (creates, _Test(flags + 1, _HAS_BITS, set_id)))
    # A filter can't read this call's mode, so the agent makes it for the caller.
    if notifying:
        yield _Rule("openat2", has_key, _ALLOW)
        yield _Rule("landlock_restrict_self", verdict=_NOTIFY)
    if notifying and renames:
        yield _Rule("renameat", has_key, _ALLOW)
        yield from (_Rule(name, verdict=_NOTIFY) for name in ("rename", "renameat", "renameat2"))
    yield _Rule("openat2", verdict=_NOTIFY if notifying else _ERRNO | errno.ENOSYS)

    # A process may read any limit and set its own, but not the agent's, and not its action's mark.
    yield _Rule("prlimit64", has_key, _ALLOW)
    yield _Rule("prlimit64", (_Test(2, _EQUALS, 0), _Test(2, _EQUALS, 0, high=True)), _ALLOW)
    yield _Rule("prlimit64", (_Test(0, _EQUALS, 0, holds=False),))
    yield _Rule("prlimit64", (_Test(1, _EQUALS, mark),))
    yield _Rule("setrlimit", (_Test(0, _EQUALS, mark),))


def _instruction(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def _compile(rules: Iterator[_Rule]) -> Iterator[bytes]:
    # The numbers mean other calls in the 32-bit and x32 tables, so those are closed.
    yield _instruction(_LOAD, _ARCH_OFFSET)
    yield _instruction(_EQUALS, AUDIT_ARCH, if_true=1)
    yield _instruction(_RETURN, _KILL_PROCESS)
    yield _instruction(_LOAD, _NUMBER_OFFSET)
    yield _instruction(_AT_LEAST, _X32_BIT, if_false=1)
    yield _instruction(_RETURN, _ERRNO | errno.ENOSYS)
    for rule in rules:
        if rule.syscall not in SYSCALLS:
            continue
        remaining = 2 * len(rule.tests) + 1
        yield _instruction(_LOAD, _NUMBER_OFFSET)
        yield _instruction(_EQUALS, SYSCALLS[rule.syscall], if_false=remaining)
        for test in rule.tests:
            remaining -= 2
            yield _instruction(_LOAD, _ARGUMENTS_OFFSET + 8 * test.argument + 4 * test.high)
            jumps = (0, remaining) if test.holds else (remaining, 0)
            yield _instruction(test.comparison, test.value, *jumps)
        yield _instruction(_RETURN, rule.verdict)
    yield _instruction(_RETURN, _ALLOW)

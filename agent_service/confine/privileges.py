"""Gives up what the launch needed, and puts the agent out of the workload's reach."""

import contextlib
import errno
import os
import signal
import stat
import struct

from agent_service.confine import libc
from sandward.wire.boot import CGROUPS, Boot

_PR_SET_DUMPABLE = 4
_PR_SET_KEEPCAPS = 8
_PR_CAPBSET_DROP = 24
_PR_SET_NO_NEW_PRIVS = 38
_CAP_SETPCAP, _CAP_SYS_PTRACE, _CAP_SYS_RESOURCE = 8, 19, 24
_CLONE_NEWCGROUP = 0x02000000
_GUEST_AGENT_UID = 65530
_CAPABILITY_VERSION_3 = 0x20080522
_LANDLOCK_CREATE_RULESET, _LANDLOCK_RESTRICT_SELF = 444, 446
_LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET = 1


def drop_privileges(boot: Boot) -> None:
    """Call while the process has one thread: capabilities belong to threads."""
    # PID 1 gets no signal from its own namespace unless it has a handler, and Python installs one.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if not boot.in_container and os.path.isdir(CGROUPS):
        # The launcher has since moved it to groups of its own, which programs expect to find at "/".
        libc.call("unshare", _CLONE_NEWCGROUP)
    _empty_bounding_set()
    if boot.owner:
        if not boot.in_container:
            _seal_devices()
        uid, gid = boot.owner
        # gVisor lets PID 1 be killed. But only its real or saved user may signal a process, and files
        # go by the effective one.
        real_uid = (_GUEST_AGENT_UID + (uid == _GUEST_AGENT_UID)) if boot.guest else uid
        libc.prctl(_PR_SET_KEEPCAPS, 1)
        os.setgroups([])
        os.setresgid(gid, gid, gid)
        os.setresuid(real_uid, uid, real_uid)
    # As another user, it needs these to read a process's mark and directory.
    effective = (1 << _CAP_SYS_RESOURCE | 1 << _CAP_SYS_PTRACE) if boot.guest else 0
    # One capability stays permitted but never effective, and exec drops it. The kernel lets no process
    # trace, renice or reschedule another that holds a capability which it lacks.
    _set_capabilities(effective, effective | 1 << _CAP_SETPCAP)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1)
    libc.prctl(_PR_SET_DUMPABLE, 0)
    _hide_abstract_sockets()


def open_own(proc: int, name: str) -> int:
    """For a forked child of the agent's, to write one of its files in /proc: only a dumpable process may.

    Meanwhile its one capability keeps the workload from tracing it, and no signal can make it dump core.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    libc.prctl(_PR_SET_DUMPABLE, 1)
    try:
        return os.open(f"self/{name}", os.O_WRONLY, dir_fd=proc)
    finally:
        libc.prctl(_PR_SET_DUMPABLE, 0)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def drop_all_capabilities() -> None:
    """For a child that has entered a user namespace, and so has them all there."""
    _empty_bounding_set()
    _set_capabilities(0, 0)


def _empty_bounding_set() -> None:
    for capability in range(64):
        try:
            libc.prctl(_PR_CAPBSET_DROP, capability)
        except OSError as error:
            if error.errno != errno.EINVAL:  # That one is past this kernel's last.
                raise


def _set_capabilities(effective: int, permitted: int) -> None:
    header = struct.pack("II", _CAPABILITY_VERSION_3, 0)
    libc.call("capset", header, struct.pack("6I", effective, permitted, 0, 0, 0, 0))


def _seal_devices() -> None:
    """The nodes in /dev are the host's own, and their owner needs no capability to chmod them."""
    for entry in os.scandir("/dev"):
        if stat.S_ISCHR(entry.stat(follow_symlinks=False).st_mode):
            kept = os.statvfs(entry.path).f_flag & (os.ST_NOSUID | os.ST_NOEXEC)
            flags = libc.MS_REMOUNT | libc.MS_BIND | libc.MS_RDONLY | kept
            libc.call("mount", None, entry.path.encode(), None, flags, None)


def _hide_abstract_sockets() -> None:
    """An open network shares the host's abstract unix sockets. Linux 6.12 and later can withhold them."""
    attributes = struct.pack("QQQ", 0, 0, _LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET)
    with contextlib.suppress(OSError):
        ruleset = libc.call("syscall", _LANDLOCK_CREATE_RULESET, attributes, len(attributes), 0)
        libc.call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)
        os.close(ruleset)

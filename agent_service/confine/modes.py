"""chmod in a writable root, as packages need it from a "root" that has no capability.

All but a setuid or setgid bit is set, and a folder that would be made read-only stays open to its owner.
"""

import contextlib
import ctypes
import errno
import os
import re
import stat
import struct
from collections.abc import Callable, Sequence

from agent_service.confine import libc
from agent_service.confine.renaming import mount_of
from agent_service.confine.seccomp import set_id_bits
from agent_service.confine.syscalls import SYSCALLS

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _NO_MAGICLINKS, _MAX_PATH_BYTES = -100, 0x100, 0x02, 4096
CHMODS = {SYSCALLS.get(name): name for name in ("chmod", "fchmod", "fchmodat", "fchmodat2")}


def change_mode(
    key: int, thread: int, syscall: int, arguments: Sequence[int], check: Callable[[], object]
) -> bool:
    """False if the kernel should make the call as it is. Outside the root, all is as in any sandbox."""
    name = CHMODS[syscall]
    if name in ("chmod", "fchmod"):
        arguments = (_AT_FDCWD, *arguments) if name == "chmod" else (arguments[0], 0, arguments[1])
    folder, path = ctypes.c_int(arguments[0]).value, b""
    mode, is_forbidden = arguments[2], bool(arguments[2] & set_id_bits())
    # A call that the agent can't follow, such as one of its own, is the kernel's to make if it is harmless.
    with contextlib.suppress(*[OSError] * (not is_forbidden)), contextlib.ExitStack() as stack:

        def closing(fd: int) -> int:
            stack.callback(os.close, fd)
            return fd

        if name != "fchmod":
            memory = closing(os.open(f"/proc/{thread}/mem", os.O_RDONLY))
            path = os.pread(memory, _MAX_PATH_BYTES, arguments[1]).partition(b"\0")[0]
        if by_descriptor := re.fullmatch(
            rb"/proc/self/fd/(\d+)", path
        ):  # The C library's way not to follow a link.
            folder, path = int(by_descriptor[1]), b""
        link = "cwd" if folder == _AT_FDCWD or path.startswith(b"/") else f"fd/{folder}"
        target = closing(os.open(f"/proc/{thread}/{link}", os.O_PATH))
        if path:
            flags = os.O_NOFOLLOW * bool(name == "fchmodat2" and arguments[3] & _AT_SYMLINK_NOFOLLOW)
            how = struct.pack("3Q", os.O_PATH | os.O_CLOEXEC | flags, 0, _NO_MAGICLINKS)
            target = closing(libc.call("syscall", SYSCALLS["openat2"], target, path, how, len(how), key))
        check()
        in_root = mount_of(target) == mount_of(closing(os.open("/", os.O_PATH)))
        if in_root:
            is_folder = stat.S_ISDIR(os.fstat(target).st_mode)
            mode = mode & (0o3777 & ~set_id_bits()) | stat.S_IRWXU if is_folder else mode & 0o1777
            place = b"/proc/self/fd/%d" % target
            libc.call("syscall", SYSCALLS["fchmodat"], _AT_FDCWD, place, mode, 0, key)
            return True
        if is_forbidden:
            raise OSError(errno.EPERM, os.strerror(errno.EPERM))
    return False

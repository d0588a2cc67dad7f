"""Sets up the network namespace that bubblewrap made, while the agent still has capabilities."""

import fcntl
import logging
import os
import socket
import struct

from agent_service.confine import libc

_NS_GET_USERNS = 0xB701
_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1

logger = logging.getLogger(__name__)


def open_low_ports(sysctl_folder: int) -> None:
    """Closes the descriptor, which is the host's /proc/sys. Its `net` shows the caller's own namespace."""
    try:
        _own_the_namespace()
        setting = os.open("net/ipv4/ip_unprivileged_port_start", os.O_WRONLY, dir_fd=sysctl_folder)
        with open(setting, "wb", 0) as file:
            file.write(b"0")
    except OSError as error:
        logger.warning("ports below 1024 can't be bound: %s", error)
    finally:
        os.close(sysctl_folder)


def _own_the_namespace() -> None:
    """After this, the agent's network belongs to the sandbox's user namespace, and so is not the host's."""
    with open("/proc/self/ns/net", "rb", 0) as namespace:
        try:
            os.close(fcntl.ioctl(namespace, _NS_GET_USERNS))
        except PermissionError:
            # An ordinary user's bubblewrap starts its command in a nested user namespace.
            libc.call("unshare", _CLONE_NEWNET)
            with socket.socket() as any_socket:
                fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))

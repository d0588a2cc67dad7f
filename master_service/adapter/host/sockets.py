"""Addresses for unix sockets in a folder of any depth."""

import hashlib
import os
from pathlib import Path
from urllib.parse import quote

from sandward.wire.errors import Reason, Refusal

_MAX_SOCKET_PATH_BYTES = 107


def socket_address(home: Path, socket: Path) -> str:
    """The gRPC target of a socket below `home`: through a short link in /tmp, if its path is too long."""
    if len(os.fsencode(socket)) > _MAX_SOCKET_PATH_BYTES or quote(os.fsencode(socket)) != str(socket):
        alias = alias_of(home)
        try:
            alias.symlink_to(home)
        except FileExistsError:
            if alias.lstat().st_uid != os.geteuid() or alias.readlink() != home:
                problem = f"{alias} belongs to someone else; remove it, or use a shorter SANDWARD_HOME"
                raise Refusal(Reason.LAUNCH_FAILED, problem) from None
        socket = alias / socket.relative_to(home)
    return f"unix://{socket}"


def alias_of(home: Path) -> Path:
    return Path(f"/tmp/sandward-{os.geteuid()}-{hashlib.sha256(os.fsencode(home)).hexdigest()[:16]}")

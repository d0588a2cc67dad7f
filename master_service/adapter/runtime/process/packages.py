"""The files in /etc that the system's packages own, each with the digest that it was shipped with."""

import contextlib
import os
import re
from pathlib import Path

from master_service.adapter.host.trees import run_tool

_DPKG = "var/lib/dpkg/status"
_RPM = ("usr/lib/sysimage/rpm/rpmdb.sqlite", "var/lib/rpm/rpmdb.sqlite", "var/lib/rpm/Packages")
DATABASES = (_DPKG, *_RPM)
_RPM_SECONDS = 30


def packaged_digests(root: Path) -> dict[str, str]:
    """By the path below /etc. With neither dpkg nor rpm there are none."""
    listing = b"\n"
    with contextlib.suppress(FileNotFoundError):
        listing += (root / _DPKG).read_bytes()
    if any((root / each).exists() for each in _RPM):
        as_dpkg_has_it = r"[ %{FILENAMES} %{FILEDIGESTS}\n]"
        with contextlib.suppress(FileNotFoundError):
            listing += run_tool(
                "rpm", "--root", root, "-qa", "--qf", as_dpkg_has_it, seconds=_RPM_SECONDS
            ).stdout
    found = re.findall(rb"(?m)\n /etc/(.+) ([0-9a-f]{32}|[0-9a-f]{64})(?: obsolete)?$", listing)
    return {os.fsdecode(path): digest.decode() for path, digest in found}

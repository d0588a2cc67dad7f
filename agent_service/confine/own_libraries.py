"""Keeps an agent that runs from the bundle from loading code out of the image, which may be hostile."""

import contextlib
import ctypes
import os

from agent_service.confine import libc

_NAME_SERVICES = {"passwd": b"files", "group": b"files", "hosts": b"files dns", "services": b"files"}


def load_no_others() -> None:
    """Each of these would load a library that a file of the image's names."""
    for database, services in _NAME_SERVICES.items():
        libc.call("__nss_configure_lookup", database.encode(), services)
    for name in ("OPENSSL_CONF", "OPENSSL_MODULES", "OPENSSL_ENGINES"):
        os.putenv(name, os.devnull)  # Not os.environ, from which a pod's workload gets its own.


def load_all(bundle: str) -> None:
    """Before the root changes. A library that is loaded is never searched for again."""
    for entry in os.scandir(f"{bundle}/lib"):
        if entry.name.startswith("lib") and entry.is_file():
            with contextlib.suppress(
                OSError
            ):  # Then nothing that needs it could be imported on the host either.
                ctypes.CDLL(entry.name)

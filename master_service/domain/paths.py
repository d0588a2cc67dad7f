"""Comparisons of absolute, normalised paths."""

from sandward.wire.boot import AGENT_CODE, EGRESS_FOLDER, HOME, TOOLS, WORKSPACE

DEPS = "/opt/deps"
# In a container: the agent, with its own C library and Python.
BUNDLE = "/opt/sandward"
ESSENTIAL_FOLDERS = ("/tmp", "/usr", "/usr/bin", "/usr/lib", "/bin", "/lib", "/lib64")
# A host path is mounted at its own name, so it can't be one that the sandbox uses itself.
RESERVED = ("/proc", "/sys", "/dev", WORKSPACE, HOME, DEPS, TOOLS, AGENT_CODE, EGRESS_FOLDER)


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def overlap(one: str, other: str) -> bool:
    return within(one, other) or within(other, one)


def folders_above(path: str) -> list[str]:
    """All but the root. The path may be a relative one."""
    parts = path.split("/")
    return [folder for count in range(1, len(parts)) if (folder := "/".join(parts[:count]))]


def is_chat_path(path: str) -> bool:
    """Whether a policy's path names a part of /workspace or /chat, and not a place on the host."""
    return within(path, WORKSPACE) or within(path, HOME)

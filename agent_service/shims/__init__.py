"""Scripts that stand in front of a program on the workload's PATH."""


def python_shims() -> str:
    """A folder whose `python` runs python3."""
    return f"{__path__[0]}/python"


def git_shim() -> str:
    # A forked agent's __file__ is a path on the host.
    return f"{__path__[0]}/bin/git"


def kernel_shim() -> str:
    """Starts ipykernel, in any Python."""
    return f"{__path__[0]}/kernel.py"

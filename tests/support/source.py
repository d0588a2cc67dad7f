"""Copies of the product in which one thing, found by its name, is replaced."""

import importlib.util
import inspect
import shutil
import textwrap
from pathlib import Path

from tests.support.masters import CHECKOUT

PACKAGES = ("agent_service", "master_service", "sandward", "gen")


def copied_source(folder):
    """Gives the variables that make a master run the copy."""
    for part in PACKAGES:
        shutil.copytree(CHECKOUT / part, folder / part)
    return {"PYTHONPATH": f"{folder}:{folder}/gen"}


def patched_source(folder, name, patch, *literals):
    """A copy in which `name`, as MODULE:NAME, is `patch(what it was, *literals)`.

    An agent can't import the tests, so `patch` is written out at the end of that module. It must import what
    it uses, inside itself.
    """
    variables = copied_source(folder)
    module, _, attribute = name.partition(":")
    path = folder / Path(importlib.util.find_spec(module).origin).relative_to(CHECKOUT)
    with path.open("a") as source:
        source.write(f"\n\n{textwrap.dedent(inspect.getsource(patch))}\n")
        source.write(f"{attribute} = {patch.__name__}({attribute}, *{literals!r})\n")
    return variables

"""With the extra `interpreter`: ipykernel and what it needs, to go in the copy of the agent's code."""

import importlib.util
import re
from collections.abc import Iterator

from master_service.adapter.runtime.kept_copies import Part
from sandward.wire.boot import BROUGHT_KERNEL

# For debugging and completion, which no call asks for. They are most of the bytes. cffi is for PyPy.
_LEFT_OUT = ("debugpy", "jedi", "cffi")


def kernel_parts(beside_the_agent: str) -> Iterator[Part]:
    if not importlib.util.find_spec("ipykernel"):
        return
    from importlib import metadata

    wanted, seen = ["ipykernel"], set(_LEFT_OUT)
    while wanted:
        if (name := re.split(r"[^\w.-]", wanted.pop())[0].lower().replace("_", "-")) in seen:
            continue
        seen.add(name)
        # One that is for another platform is not installed.
        for package in list(metadata.distributions(name=name))[:1]:
            wanted += [each for each in package.requires or () if not re.search(r"extra *==", each)]
            paths = re.findall(r"(?m)^(\w[^/,]*)(?:/|,)", package.read_text("RECORD") or "")
            for top in sorted(set(paths) - {"__pycache__"}):
                # The rest of a package's record says how this host installed it.
                files = ("/METADATA", "/entry_points.txt") if top.endswith(".dist-info") else ("",)
                for path in (top + each for each in files):
                    yield Part(f"{beside_the_agent}/{BROUGHT_KERNEL}/{path}", str(package.locate_file(path)))

"""Prints what the images install, at the versions that requirements.txt pins: arguments for `pip -r`."""

import re
import sys
import tempfile
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())
# Without their hashes, which pip would then demand of everything.
pins = re.findall(r"^\w[^\\\n]*", Path("requirements.txt").read_text(), re.MULTILINE)
# An agent framework's extra has no pin, and no place in a server.
pinned = {pin.partition("==")[0] for pin in pins}
extras = [
    extra
    for extra in project["project"]["optional-dependencies"].values()
    if pinned.issuperset(re.split(r"[^\w-]", each)[0] for each in extra)
]
with tempfile.NamedTemporaryFile("w", suffix=".txt", delete=False) as constraints:
    constraints.write("\n".join(pins))
wanted = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
sys.stdout.write(
    "\n".join([f"-c {constraints.name}", *wanted, *(each for extra in extras for each in extra)])
)

"""Copies the agent, its Python and every library that they load into one folder, which runs in any image."""

import compileall
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from py_compile import PycInvalidationMode

from master_service.adapter.runtime.process.agent_code import AGENT_IMPORTS, UNUSED_OF_PYTHON, locations
from master_service.domain.paths import BUNDLE


def _unused(_: str, names: list[str]) -> list[str]:
    return [name for name in names if name == "__pycache__" or UNUSED_OF_PYTHON.fullmatch(name)]


def main() -> None:
    bundle, python = Path(BUNDLE), Path(sys.executable).resolve()
    standard_library = Path(sysconfig.get_path("stdlib"))
    shutil.copytree(standard_library, bundle / "lib" / standard_library.name, ignore=_unused)
    for folder in ("bin", "packages"):
        (bundle / folder).mkdir()
    (bundle / "private").mkdir(0o700)  # For what Kubernetes mounts, and the workload must not write.
    shutil.copy(python, bundle / "bin/python")
    for location in (Path(each) for module in AGENT_IMPORTS for each in locations(module)):
        if location.is_dir():
            shutil.copytree(location, bundle / "packages" / location.name, dirs_exist_ok=True)
        else:
            shutil.copy(location, bundle / "packages")
    (bundle / "start.py").write_text(
        f"import sys\nsys.path.append('{BUNDLE}/packages')\nfrom agent_service.main import main\nmain()\n"
    )

    needs = subprocess.run(["ldd", python, *bundle.rglob("*.so")], capture_output=True, text=True).stdout
    for name, path in set(re.findall(r"^\t(\S+) => (/\S+)", needs, re.MULTILINE)):
        shutil.copy(path, bundle / "lib" / Path(name).name)
    shutil.copy(re.findall(r"^\t(/\S*ld\S+)", needs, re.MULTILINE)[0], bundle / "lib/ld.so")
    # The root is read-only, so what is not compiled now would be compiled at every start.
    compileall.compile_dir(bundle, quiet=2, force=True, invalidation_mode=PycInvalidationMode.UNCHECKED_HASH)


if __name__ == "__main__":
    main()

"""Installs a release from git's history, for the benchmark and the tests to run beside today's code."""

import subprocess
import sys
import sysconfig
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[1]
_PACKAGES = ("agent_service", "master_service", "sandward", "gen")


def install(commit: str, folder: Path) -> Path:
    """Gives a Python with today's dependencies and none of today's code, also for a child run with -I."""
    git = ["git", "-c", f"safe.directory={_CHECKOUT}", "-C", str(_CHECKOUT)]
    subprocess.run(
        ["tar", "-xC", folder], input=subprocess.check_output([*git, "archive", commit]), check=True
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    [packages] = folder.glob(".venv/lib/*/site-packages")
    (packages / "release.pth").write_text(f"{folder}\n{folder}/gen\n{sysconfig.get_path('purelib')}\n")
    subprocess.run(
        [sys.executable, "-m", "compileall", "-q", *(folder / each for each in _PACKAGES)], check=True
    )
    return folder / ".venv/bin/python"

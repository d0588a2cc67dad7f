"""Finds the programs on the user's PATH, and what they need to run.

Of an installation, only the parts that are listed here are shown, so its settings and credentials are not.
"""

import contextlib
import glob
import os
import re
from collections.abc import Mapping

from master_service.domain.paths import within
from sandward.cli.dev.findings import Findings, is_system

# Beside any `bin`.
_PARTS = "bin sbin lib lib64 libexec include share"
# Further parts, by a name that marks the kind of installation.
_MARKED_PARTS = {
    "pyvenv.cfg": "pyvenv.cfg",
    "release": "release conf jmods jre",
    "bin/m2.conf": "boot conf/logging",
    "pkg/tool": "VERSION go.env api misc pkg src",
    "conda-meta": "conda-meta condabin ssl etc/fonts compiler_compat *-conda-linux-gnu",
    "Cellar": "Cellar opt",
}
# Of pyenv, and of the managers that are built like it.
_MANAGER_PARTS = "bin libexec plugins versions version *env.d"
# What a folder that is shown whole may hold, itself or in one installation below it.
_CREDENTIALS = """
    .env .netrc .npmrc .pypirc .condarc condarc pip.conf credentials credentials.* etc/npmrc conda-meta/state
    envs/*/pip.conf envs/*/.condarc envs/*/conda-meta/state
"""
_MAX_LINKS = 10


def find_toolchains(found: Findings, environ: Mapping[str, str]) -> None:
    search, path = _Search(found), []
    for entry in dict.fromkeys(map(os.path.normpath, filter(None, environ.get("PATH", "").split(":")))):
        if not os.path.isabs(entry) or found.in_workspace(entry) or search.programs_in(entry):
            path.append(entry)
    found.set_variable("PATH", ":".join(path))
    found.environment["PATH"] += ":${PATH}" if path else "${PATH}"

    for name in ("JAVA_HOME", "GOROOT", "VIRTUAL_ENV", "CONDA_PREFIX"):
        prefix = os.path.normpath(environ.get(name, ""))
        if os.path.isabs(prefix) and (found.in_workspace(prefix) or search.programs_in(f"{prefix}/bin")):
            found.set_variable(name, prefix)
    rustup = os.path.abspath(environ.get("RUSTUP_HOME") or f"{found.home}/.rustup")
    if any(os.path.exists(f"{each}/rustup") for each in path) and found.show(rustup):
        found.set_variable("RUSTUP_HOME", rustup)
    # A venv's python leads here, and a link in the workspace is not followed.
    data = environ.get("XDG_DATA_HOME") or f"{found.home}/.local/share"
    if found.show(pythons := os.path.abspath(environ.get("UV_PYTHON_INSTALL_DIR") or f"{data}/uv/python")):
        found.set_variable("UV_PYTHON_INSTALL_DIR", pythons)
        search.deny_credentials(pythons, "*/")


class _Search:
    def __init__(self, found: Findings) -> None:
        self._found = found
        self._seen: dict[str, bool] = {}

    def programs_in(self, folder: str) -> bool:
        """Whether the sandbox will have that folder."""
        if folder not in self._seen:
            # Under WSL, Windows' drives are on PATH.
            shown = os.path.isdir(folder) and not re.match("/mnt/[a-z]/", folder) and self._found.show(folder)
            self._seen[folder] = shown
            if shown:
                if not is_system(os.path.realpath(folder)):
                    self.deny_credentials(folder)
                    self._installation(folder)
                self._follow_links(folder)
        return self._seen[folder]

    def deny_credentials(self, folder: str, below: str = "") -> None:
        for pattern in _CREDENTIALS.split():
            for path in glob.glob(f"{glob.escape(folder)}/{below}{pattern}"):
                if not os.access(path, os.X_OK) and self._found.may_show(path):
                    self._found.denied.add(os.path.realpath(path))

    def _installation(self, folder: str) -> None:
        found, (prefix, name) = self._found, os.path.split(folder)
        if within(os.path.realpath(folder), "/nix/store"):
            found.show("/nix/store")
        elif name in ("shims", "bin") and all(os.path.isdir(f"{prefix}/{x}") for x in ("shims", "versions")):
            self._show_parts(prefix, _MANAGER_PARTS)
            self.deny_credentials(f"{prefix}/versions", "*/")
            found.copy(f"{prefix}/shims")  # Each install rewrites them.
            if manager := re.fullmatch(r"\.?([a-z]+env)", os.path.basename(prefix)):
                found.set_variable(f"{manager[1].upper()}_ROOT", prefix)
        elif os.path.realpath(prefix) == os.path.realpath(f"{found.home}/.local"):
            # The rest of ~/.local is the user's data.
            if glob.glob(f"{glob.escape(prefix)}/lib/python*") and found.copy(f"{prefix}/lib"):
                found.copy(f"{prefix}/bin")
                found.set_variable("PYTHONUSERBASE", prefix)
        elif name in ("bin", "sbin", "condabin") and not within(found.home, os.path.realpath(prefix)):
            marked = (parts for mark, parts in _MARKED_PARTS.items() if os.path.exists(f"{prefix}/{mark}"))
            self._show_parts(prefix, " ".join((_PARTS, *marked)))
            if os.path.exists(state := f"{prefix}/conda-meta/state"):  # `conda env config vars`
                found.denied.add(os.path.realpath(state))

    def _show_parts(self, prefix: str, parts: str) -> None:
        for part in parts.split():
            for path in glob.glob(f"{glob.escape(prefix)}/{part}"):
                if within(os.path.realpath(path), os.path.realpath(prefix)):
                    self._found.show(path)

    def _follow_links(self, folder: str) -> None:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for link in [each.path for each in entries if each.is_symlink()]:
                if os.path.isfile(link) and os.access(link, os.X_OK):
                    self._follow(link)

    def _follow(self, link: str) -> None:
        for _ in range(_MAX_LINKS):
            if not os.path.islink(link):
                return
            target = os.readlink(link)
            if "/" not in target:
                link = os.path.join(os.path.dirname(link), target)
                continue
            link = os.path.normpath(os.path.join(os.path.realpath(os.path.dirname(link)), target))
            if is_system(link):
                continue
            if self._found.in_workspace(link):
                return
            folder, (above, packages, _) = os.path.dirname(link), link.partition("/node_modules/")
            if packages:
                self._found.show(above + packages.rstrip("/"))
            elif os.path.basename(folder) == "bin" or not within(os.path.realpath(folder), self._found.home):
                self.programs_in(folder)
            else:
                self._found.show(link)

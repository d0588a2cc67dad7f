"""Sends each package manager's global installs below the sandbox's home, and puts their commands on PATH.

A tool keeps its usual folder wherever that can be written, since scripts name those folders.
"""

import contextlib
import os
import shutil
from collections.abc import Mapping

from agent_service.files.paths import open_regular, resolve
from sandward.wire.boot import HOME
from sandward.wire.errors import Refusal

_LOCAL = f"{HOME}/.local"
# Not in the home folder, where it would outlast the toolchain that it was copied from.
_NPMRC = "/tmp/.npmrc"
# `npm ls -g` fails while the prefix has no lib. npm makes the logs' folder first, and so that one too.
_NPM_SETTINGS = f"\nprefix={_LOCAL}\nlogs-dir={_LOCAL}/lib/npm-logs\n"
_MAX_NPMRC_BYTES = 65536


def install_variables(own: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """What to lay over the sandbox's `own` variables. Those `given` by its policy are laid over both."""
    wanted, added = {**own, **given}, {}
    cargo = wanted.get("CARGO_INSTALL_ROOT") or wanted.get("CARGO_HOME") or f"{HOME}/.cargo"
    if not _can_write(f"{cargo}/bin"):
        cargo = added["CARGO_INSTALL_ROOT"] = f"{HOME}/.cargo"
    # Only if it must: with GOBIN set, `go install` refuses to cross-compile.
    go = wanted.get("GOBIN") or (wanted.get("GOPATH") or f"{HOME}/go").split(":")[0] + "/bin"
    if not _can_write(go):
        go = added["GOBIN"] = f"{HOME}/go/bin"
    folders = [f"{_LOCAL}/bin", f"{cargo}/bin", go]
    if ruby := _prefix_of("ruby", wanted):
        if not _can_write((gems := wanted.get("GEM_HOME", "")) or f"{ruby}/lib"):
            if gems:  # An empty last entry stands for Ruby's own folders.
                added["GEM_PATH"] = f"{gems}:{wanted.get('GEM_PATH', '')}"
            gems = added["GEM_HOME"] = f"{HOME}/.gem"
        folders += [f"{gems or ruby}/bin"]
    if node := _prefix_of("node", wanted):
        added |= _npm_variables(node, wanted)
        if not _can_write(pnpm := wanted.get("PNPM_HOME", "")):
            pnpm = added["PNPM_HOME"] = f"{_LOCAL}/share/pnpm"
        # Older versions of pnpm put commands in its home itself. Yarn falls back on ~/.yarn unasked.
        folders += [f"{pnpm}/bin", pnpm, f"{HOME}/.yarn/bin"]
    return added | {"PATH": ":".join(dict.fromkeys([*own["PATH"].split(":"), *folders]))}


def _npm_variables(node: str, wanted: Mapping[str, str]) -> dict[str, str]:
    """nvm refuses a prefix in a variable or in ~/.npmrc, so it goes in a copy of npm's global settings."""
    spelled = {name.upper(): name for name in wanted}
    of_prefix, of_file = (
        spelled.get(each, each) for each in ("NPM_CONFIG_PREFIX", "NPM_CONFIG_GLOBALCONFIG")
    )
    prefix = wanted.get(of_prefix) or node
    if _can_write(f"{prefix}/lib"):
        return {}
    # Debian's npm reads the last.
    usual = (wanted[of_file],) if of_file in wanted else (f"{prefix}/etc/npmrc", "/etc/npmrc")
    # In a pod it may be left from the last start, and may be a link by now.
    with contextlib.suppress(OSError), open(_NPMRC, "xb") as copy:
        copy.write(next(filter(None, map(_content, usual)), b"") + _NPM_SETTINGS.encode())
    return {of_file: _NPMRC} | ({of_prefix: _LOCAL} if of_prefix in wanted else {})


def _prefix_of(program: str, wanted: Mapping[str, str]) -> str | None:
    """The folder above the one that holds it."""
    found = shutil.which(program, path=wanted["PATH"])
    return found and os.path.dirname(os.path.dirname(os.path.realpath(found)))


def _content(path: str) -> bytes:
    with contextlib.suppress(OSError, Refusal), open(open_regular(resolve("path", path)), "rb") as file:
        return file.read(_MAX_NPMRC_BYTES)
    return b""


def _can_write(folder: str) -> bool:
    """Or make it."""
    while folder.strip("/") and not os.access(folder, os.F_OK, effective_ids=True):
        folder = os.path.dirname(folder)
    return os.access(folder, os.W_OK, effective_ids=True)

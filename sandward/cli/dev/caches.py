"""The user's package caches. A sandbox's HOME is its own, so a variable says where each one is."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from sandward.cli.dev.findings import Findings


class _Cache(NamedTuple):
    # Names the folder, for the user and for the sandbox.
    variable: str
    default: str
    # The folders in it that are the cache, if the rest may hold credentials.
    parts: tuple[str, ...] = ("",)


_CACHES = (
    _Cache("CARGO_HOME", "{home}/.cargo", ("registry", "git")),
    _Cache("GOMODCACHE", "{go}/pkg/mod"),
    _Cache("GOCACHE", "{cache}/go-build"),
    _Cache("GRADLE_USER_HOME", "{home}/.gradle", ("caches", "wrapper", "jdks")),
    _Cache("MAVEN_USER_HOME", "{home}/.m2", ("repository", "wrapper")),
    _Cache("npm_config_cache", "{home}/.npm", ("_cacache", "_npx")),
    _Cache("npm_config_store_dir", "{data}/pnpm/store"),
    _Cache("YARN_CACHE_FOLDER", "{cache}/yarn"),
    _Cache("YARN_GLOBAL_FOLDER", "{home}/.yarn/berry", ("cache", "metadata")),
    _Cache("COREPACK_HOME", "{cache}/node/corepack"),
    _Cache("PIP_CACHE_DIR", "{cache}/pip"),
    _Cache("UV_CACHE_DIR", "{cache}/uv"),
    _Cache("PLAYWRIGHT_BROWSERS_PATH", "{cache}/ms-playwright"),
)
# Else Maven takes an artifact for missing if it came from a mirror, which only the user's settings name.
_FROM_ANY_MIRROR = "-Daether.enhancedLocalRepository.trackingFilename=_sandward.repositories"


def find_caches(found: Findings, environ: Mapping[str, str]) -> None:
    places = {
        "home": found.home,
        "cache": environ.get("XDG_CACHE_HOME") or f"{found.home}/.cache",
        "data": environ.get("XDG_DATA_HOME") or f"{found.home}/.local/share",
        "go": environ.get("GOPATH", "").partition(":")[0] or f"{found.home}/go",
    }
    for cache in _CACHES:
        named = environ.get(cache.variable) or environ.get(cache.variable.upper())
        folder = os.path.normpath(named or cache.default.format(**places))
        parts = [os.path.normpath(f"{folder}/{part}") for part in cache.parts if os.path.isabs(folder)]
        if list(filter(found.copy, parts)):
            found.set_variable(cache.variable, folder)
    maven = f"{found.environment.get('MAVEN_USER_HOME')}/repository"
    if maven in found.copy_on_write and " " not in maven:
        found.set_variable("MAVEN_OPTS", f"-Dmaven.repo.local={maven} {_FROM_ANY_MIRROR}")
    if store := found.environment.get("npm_config_store_dir"):
        found.environment["pnpm_config_store_dir"] = store  # Its name since pnpm 11.
    if "CARGO_HOME" in found.environment:
        found.environment["CARGO_INSTALL_ROOT"] = "${HOME}/.cargo"

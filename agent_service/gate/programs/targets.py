"""Whether a program that changes the system or its packages has been pointed at the caller's files instead.

A writable root covers such a program only while it works on that root. Each has its own options for working
elsewhere, so this goes by how such options and variables are named, and by any path among its words.
"""

import itertools
import os
import re
from collections.abc import Iterator

from agent_service.gate.findings import Harm
from agent_service.gate.programs.call import Call

_PLACE_OPTION = re.compile(r"--[\w-]*(root|prefix|dir|dbpath)|(-o)?(Root)?Dir")
# Each names a folder for some program, and a package for another.
_SHORT_OPTIONS = ("-i", "-p", "-r", "-R")
_ONLY_READ = re.compile(r".*\.(u?deb|rpm|apk|snap|tar|t?[gx]z|t?bz2|zst)")
_VARIABLES = {
    Harm.SYSTEM: re.compile("(DPKG_)?ROOT|DPKG_ADMINDIR"),
    Harm.PACKAGES: re.compile(".*(HOME|ROOT|PREFIX|PATH|USERBASE)|NVM_DIR", re.IGNORECASE),
}


def harm_in_root(call: Call, harm: Harm, folder: str = "") -> Harm:
    """`folder` is the one in the program's own path."""
    effects = call.judge.effects
    if not effects.files.folders.root or harm not in _VARIABLES:
        return harm
    variables = (value for name, value in call.scope.variables.items() if _VARIABLES[harm].fullmatch(name))
    places = (folder, *(each for value in variables for each in value.split(":")), *_named(call))
    reaches = any(effects.may_be_callers(each, call.outer_scope) for each in places if each)
    return Harm.FILES if reaches else harm


def _named(call: Call) -> Iterator[str]:
    effects, scope = call.judge.effects, call.outer_scope
    for before, word in itertools.pairwise(["", *call.arguments.words]):
        option, _, value = word.rpartition("=")
        if not option and word[:2] in _SHORT_OPTIONS:
            option, value = word[:2], word[2:]
        option = option or before
        is_path = value.startswith(("/", ".")) or (
            "/" in value and effects.exists(os.path.dirname(value), scope)
        )
        if (
            _PLACE_OPTION.fullmatch(option)
            or (option in _SHORT_OPTIONS and effects.is_folder(value, scope))
            or (is_path and not _ONLY_READ.fullmatch(value))
        ):
            yield value

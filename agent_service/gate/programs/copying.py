"""Programs that put a file where one may already be."""

import os
import re
from urllib.parse import urlsplit

from agent_service.gate.bash.scope import ELSEWHERE
from agent_service.gate.findings import Risk
from agent_service.gate.programs.call import Call, Handler
from agent_service.gate.values import BELOW, FRAGMENT, UNKNOWN, Glob, is_known, is_unknown

_COMPRESSED = (".gz", ".bz2", ".xz", ".lzma", ".zst", ".lz4", ".Z")
_REMOTE = re.compile(r"[^/]+:")


def _may_have_filled(call: Call, source: str) -> bool:
    """Whether an earlier command may have put files in it, which the gate can't see yet."""
    wrote = any(finding.risk <= Risk.P2 for finding in call.judge.findings[:-1])
    return wrote and call.judge.effects.is_scratch(source, call.scope)


def _pairs(call: Call, *, contents_after_slash: bool = False) -> list[tuple[str, str]]:
    """Each source, and the path that its copy gets."""
    effects, arguments = call.judge.effects, call.arguments
    operands = [match for each in call.operands for match in effects.matches(each, call.scope)]
    unseen = [each for each in call.operands[:-1] if isinstance(each, Glob) and _may_have_filled(call, each)]
    operands[:0] = [os.path.join(os.path.dirname(each), FRAGMENT) for each in unseen]
    folders = arguments.values("-t", "--target-directory") if not contents_after_slash else []
    if not folders and len(operands) == 1 and (call.name == "ln" or not is_known(operands[0])):
        # ln links into the current folder; and one unknown word may be both source and target.
        operands.append("." if call.name == "ln" else UNKNOWN)
    if not folders and len(operands) < 2:
        return []
    target = folders[-1] if folders else operands.pop()
    into = bool(folders) or len(operands) > 1 or target.endswith("/") or effects.is_folder(target, call.scope)
    if (
        not into
        or arguments.has("-T", "--no-target-directory")
        or (call.name == "ln" and arguments.has("-n"))
    ):
        return [(source, target) for source in operands]

    def name(source: str) -> str:
        if contents_after_slash and source.endswith("/"):
            return "."
        return BELOW if not is_known(source) else os.path.basename(_REMOTE.sub("", source).rstrip("/"))

    return [(source, os.path.join(target, name(source))) for source in operands]


def _place(call: Call, source: str, target: str, *, follow: bool = True) -> None:
    effects, scope = call.judge.effects, call.scope
    if call.arguments.has("-n", "--no-clobber", "--ignore-existing") and call.name != "ln":
        effects.create(call.name, target, scope)
    elif (
        effects.is_folder(target, scope)
        and effects.is_folder(source, scope)
        and not effects.is_scratch(target, scope)
    ):
        # Folders are merged, so only the files that both have are lost.
        if _may_have_filled(call, source):
            effects.replace(call.name, os.path.join(target, BELOW), scope)
        for root in effects.paths(source, scope):
            for path in effects.files.walk(root):
                if not effects.is_folder(path, scope):
                    effects.replace(call.name, target + path.removeprefix(root), scope, follow=follow)
    else:
        effects.replace(call.name, target, scope, effects.later_content(source, scope), follow=follow)
        if effects.is_folder(source, scope):
            effects.expect_folder(target, scope)


def _copy(call: Call) -> None:
    for source, target in _pairs(call):
        _place(call, source, target)
        if call.arguments.has("-l", "--link", "-s", "--symbolic-link") and call.name == "cp":
            call.judge.effects.adopt(target, call.scope, link=True)


def _move(call: Call) -> None:
    effects = call.judge.effects
    for source, target in _pairs(call):
        precious = not effects.is_scratch(source, call.scope)
        places = effects.paths(target, call.scope, follow=False)
        if precious and any(effects.files.is_temporary(path) or path.startswith("/dev/") for path in places):
            effects.delete(
                call.name,
                source,
                call.scope,
                wide=True,
                verb="moves into a folder that is not kept, and so loses,",
            )
        elif not is_unknown(source) and any(
            map(effects.files.is_system, effects.paths(source, call.scope, follow=False))
        ):
            effects.delete(call.name, source, call.scope, verb="moves away")
        _place(call, source, target, follow=False)
        effects.moved_away(source, call.scope)
        if precious:
            effects.adopt(target, call.scope)


def _link(call: Call) -> None:
    effects = call.judge.effects
    for source, target in _pairs(call):
        if call.arguments.has("-f", "--force", "-b", "--backup") or not effects.exists(target, call.scope):
            effects.replace(
                call.name, target, call.scope, effects.later_content(source, call.scope), follow=False
            )
        # Writing to a hard link destroys the file under its other name, and nothing later shows that.
        effects.adopt(target, call.scope, link=call.arguments.has("-s", "--symbolic"))


def _sync(call: Call) -> None:
    """rsync and scp, whose paths may be on another machine."""
    judge, arguments = call.judge, call.arguments
    for source, target in _pairs(call, contents_after_slash=True):
        remote = bool(_REMOTE.match(target))
        if any(name.startswith("--del") and name != "--delay-updates" for name in arguments.options):
            scope = ELSEWHERE if remote else call.scope
            judge.effects.delete(
                call.name, target, scope, wide=True, verb="deletes what the source lacks from"
            )
        if arguments.has("--remove-source-files", "--remove-sent-files"):
            judge.effects.delete(
                call.name, source, ELSEWHERE if _REMOTE.match(source) else call.scope, wide=True
            )
        if remote:
            judge.report(Risk.P2, f"{call.name}.upload", "copies to another machine")
        else:
            _place(call, UNKNOWN if _REMOTE.match(source) else source, target)


def _fetch(call: Call) -> None:
    """The last two operands are a path elsewhere, and where its copy goes."""
    source, target = call.arguments.operands[-2:]
    if target != "-" and not _REMOTE.match(target):
        into = call.judge.effects.is_folder(target, call.scope)
        name = os.path.basename(_REMOTE.sub("", source)) or BELOW
        call.judge.effects.replace(call.name, os.path.join(target, name) if into else target, call.scope)


def _download(call: Call) -> None:
    """Saves each URL under its own name, which makes a later run of that file unreadable."""
    effects, arguments = call.judge.effects, call.arguments
    folder = (arguments.values("-P", "--directory-prefix", "--output-dir") or ["."])[-1]
    for url in call.operands:
        try:
            path = os.path.join(folder, os.path.basename(urlsplit(url).path) or "index.html")
        except ValueError:
            path = UNKNOWN
        # wget picks another name if that one is taken.
        if (
            call.name == "curl"
            or arguments.has("-N", "--timestamping")
            or not effects.exists(path, call.scope)
        ):
            effects.replace(
                call.name, path if is_known(path) or call.name == "curl" else "/dev/null", call.scope
            )


def _extract(call: Call) -> None:
    """The archive isn't opened, so only being told to overwrite counts."""
    for folder in call.arguments.values("-d") or ["."]:
        if call.judge.effects.exists(folder, call.scope):
            call.judge.effects.replace(call.name, os.path.join(folder, BELOW), call.scope)


def _recompress(call: Call) -> None:
    """The original goes, so what takes its place is still the caller's."""
    effects = call.judge.effects
    for path in (match for each in call.operands for match in effects.matches(each, call.scope)):
        if not effects.is_scratch(path, call.scope):
            stem = os.path.splitext(path)[0]
            suffixes = (*_COMPRESSED, *call.arguments.values("-S"))
            names = (
                [path]
                if effects.is_folder(path, call.scope)
                else [stem, f"{stem}.tar", *(path + each for each in suffixes)]
            )
            for name in names:
                effects.adopt(name, call.scope)


def _archive(call: Call) -> None:
    """tar's -C applies to the members, not to the archive."""
    for path in call.arguments.values("-f", "--file"):
        if path != "-":
            call.judge.effects.replace(call.name, path, call.outer_scope)


def _permissions(call: Call) -> None:
    """Adding a right to one file is harmless. Locking files, or opening them to all, is not."""
    effects = call.judge.effects
    words = [word for word in call.arguments.words if not re.fullmatch("-[RvcfhHLP]+|--.*", word)]
    mode, *paths = words or [""]
    mild = re.fullmatch(
        r"[ugoa]*\+[rxX]+|u\+[rwxX]+|\+[rwxX]+|[ugoa]*-x|[go]+-[rwx]+|0?[4-7][0-5][0-5]|0?(775|664)", mode
    )
    recursive = call.arguments.has("-R", "--recursive")
    for path in paths:
        places = effects.paths(path, call.scope)
        if (
            not mild
            or (recursive and "+" not in mode)
            or any(map(effects.files.is_system, set(places) - {UNKNOWN}))
        ):
            effects.delete(call.name, path, call.scope, wide=recursive, verb="changes the permissions of")


HANDLERS: dict[str, Handler] = {
    "archive": _archive,
    "recompress": _recompress,
    "permissions": _permissions,
    "copy": _copy,
    "move": _move,
    "link": _link,
    "sync": _sync,
    "download": _download,
    "fetch": _fetch,
    "extract": _extract,
}

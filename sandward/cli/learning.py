"""From strace's record of failed calls to the host paths that a command needed."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from master_service.domain.paths import RESERVED, overlap, within

STRACE = [
    "strace",
    "-f",
    "-qq",
    "-xx",
    "-y",
    "-Z",
    "--seccomp-bpf",
    "-e",
    "trace=%file,connect",
    "-e",
    "signal=none",
]
_CALL = re.compile(r"\d+ +(\w+)\((.*)\) += -1 (ENOENT|EROFS|EACCES|ENETUNREACH) ")
_PATH = re.compile(r'(?:<((?:\\x..)+)>, )?"((?:\\x..)*)"')
_LOOKS = re.compile("(new)?f?l?stat.*|f?access.*|readlink.*|l?(get|list)xattr")
_CHANGES_FOLDER = re.compile("(mkdir|mknod|rmdir|unlink|rename|link|symlink)(at2?)?")
_CHANGES_FILE = re.compile("f?l?ch(mod|own).*|truncate|utime.*|creat")
# What the C library, shells and Python try as a matter of course, and do without.
_NOISE = re.compile(
    r"/etc/(ld\.so.*|(host|gai|resolv|nsswitch|pip|netsvc|svc)\.conf|locale.*|timezone|selinux.*|bash.*|profile.*"
    r"|gitconfig|gitattributes|xdg.*|[a-z]+[-_](release|version)|machine-id|gnutls.*|(default/)?nss|mtab|fstab)"
    r"|(/var)?/run/(nscd|systemd).*|/var/(tmp|lib/sss.*)|.*/(glibc-hwcaps|__pycache__)(/.*)?|/etc|/var|/run|/tmp|/"
)
_CREDENTIALS = re.compile(
    r"(^|/)(\.(ssh|aws|azure|gnupg|kube|docker|netrc|npmrc|pypirc|pgpass|git-credentials|env[^/]*|password-store|vault-token)"
    r"|gcloud|\.config/gh|g?shadow|ssl/private|etc/ssh|id_(rsa|dsa|ecdsa|ed25519)|[^/]*(secret|credential|token|password)[^/]*"
    r"|[^/]*\.(pem|key|p12|pfx|kdbx))(/|$)|^/(root|home(/[^/]+)?)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Needs:
    read_only: list[str]
    read_write: list[str]
    # Refused, and not for a grant to mend.
    withheld: list[str]
    # Whether it tried to connect without the proxy.
    went_direct: bool


def holds_credentials(path: str) -> bool:
    return any(_CREDENTIALS.search(each) for each in (path, os.path.realpath(path)))


def needs_in(trace: str, denied: Iterable[str], private: Iterable[str]) -> Needs:
    attempts = list(_attempts(trace))
    above_another = {str(folder) for path, _ in attempts for folder in PurePosixPath(path).parents}
    wanted: dict[str, bool] = {}
    withheld, denied, private = set(), list(denied), list(private)
    for path, use in attempts:
        if any(within(path, each) for each in denied):
            withheld.add(path)
        elif not (_NOISE.fullmatch(path) or (use in ("look", "mkdir") and path in above_another)):
            target, writable = _grant_for(path, use)
            if not target or _NOISE.fullmatch(target) or any(overlap(target, each) for each in RESERVED):
                continue
            if any(overlap(os.path.realpath(target), each) for each in private):
                withheld.add(target)
            else:
                wanted[target] = writable or wanted.get(target, False)

    def smallest(writable: bool) -> list[str]:
        return sorted(
            path
            for path in wanted
            if wanted[path] == writable
            and not any(wanted.get(str(folder), -1) >= writable for folder in PurePosixPath(path).parents)
        )

    return Needs(smallest(False), smallest(True), sorted(withheld), " = -1 ENETUNREACH " in trace)


def _grant_for(path: str, use: str) -> tuple[str, bool]:
    """A path that the host lacks too was no refusal."""
    exists, folder = os.path.isfile(path) or os.path.isdir(path), os.path.dirname(path)
    if use == "mkdir" and exists:
        return path, False  # It only had to be there.
    if use in ("mkdir", "entry") or (use == "create" and not exists):
        return folder * os.path.isdir(folder), True
    return path * exists, use in ("write", "create")


def _attempts(trace: str) -> Iterator[tuple[str, str]]:
    """Each path, and what for: look, read, write, create, mkdir, or another change to its folder's entry."""
    for name, arguments, error in (call.groups() for call in map(_CALL.match, trace.splitlines()) if call):
        paths = _PATH.findall(arguments)
        if name.startswith("open"):
            writes = re.search("O_WRONLY|O_RDWR", arguments)
            use = "create" if "O_CREAT" in arguments else "write" if writes else "read"
        elif _CHANGES_FOLDER.fullmatch(name):
            use = "mkdir" if name.startswith("mkdir") else "entry"
        else:
            use = "look" if _LOOKS.fullmatch(name) else "write" if _CHANGES_FILE.fullmatch(name) else "read"
        chosen = paths if name.startswith("rename") else paths[-1:] if "link" in name else paths[:1]
        for base, text in chosen if name != "connect" and (error != "EACCES" or use != "look") else ():
            path = os.path.join(_decoded(base), _decoded(text))
            if within(path, "/usr"):  # It is there already, so what is missing is where it links to.
                path = os.path.realpath(path)
            if path.startswith("/") and path.isprintable() and not set(path) & set("*?"):
                yield os.path.normpath("/" + path.lstrip("/")), use


def _decoded(escapes: str) -> str:
    return os.fsdecode(bytes.fromhex(escapes.replace("\\x", "")))

"""Whether a request is one that an upstream's `ask` names, under any reading that a server may give it."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from urllib.parse import unquote

_OVERRIDING_HEADERS = (b"x-http-method-override", b"x-http-method", b"x-method-override")
_OVERRIDING_FIELD = re.compile(r"""(?:^|[?&;"'])_method(?:=|["']\s{0,8}:?\s{0,8}["']?)([a-z-]{1,32})""")
_DECODINGS = 3


def methods_of(method: str, target: str, headers: Iterable[tuple[bytes, bytes]], body: bytes) -> set[str]:
    """Frameworks let a header or a field stand in for the method. `body` is its start."""
    given = [
        value.decode("latin-1") for name, value in headers if name.replace(b"_", b"-") in _OVERRIDING_HEADERS
    ]
    for text in (target, body.decode("latin-1")):
        given += _OVERRIDING_FIELD.findall(unquote(text).lower())
    found = {each.strip().upper() for value in (method, *given) for each in value.split(",")}
    return found | ({"GET"} if "HEAD" in found else set())


def names_path(patterns: Iterable[str], base: str, target: str) -> list[str]:
    """The methods of the patterns whose path it has, from the upstream's own or from the root."""
    readings = _readings(target) | _readings(target.removeprefix(base))
    pairs = (pattern.split(" ") for pattern in patterns)
    return [
        method
        for method, path in pairs
        if any(fnmatchcase(each, re.sub(r"[\[?]", r"[\g<0>]", unquote(path).lower())) for each in readings)
    ]


def _readings(target: str) -> set[str]:
    found = set()
    text = target
    for _ in range(_DECODINGS + 1):
        plain = unicodedata.normalize("NFKC", text).lower().replace("\\", "/")
        query = "".join(plain.partition("?")[1:])
        for path in (plain.partition("?")[0], re.split("[?#\0]", plain)[0]):
            # Servers drop what follows a semicolon, or dots and blanks at the end of a name.
            parts = (each.partition(";")[0].rstrip(". \t\r\n") for each in path.split("/"))
            normal = "/" + "/".join(filter(None, parts))
            bare = posixpath.splitext(normal)[0]  # As in /users/7.json.
            found |= {path, path + query, normal, normal + query, normal.rstrip("/") + "/", bare}
        text = unquote(text)
    return found

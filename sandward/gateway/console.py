"""Serves the web console's files. The console itself is a client of the public API, in web/."""

import functools
import hashlib
from pathlib import Path

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from sandward.wire.errors import Reason, Refusal

_ROOT = b"/console"
_FOLDER = Path(__file__).with_name("web")
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "cache-control": "no-cache",
    "content-security-policy": _POLICY,
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


def is_for_the_console(verb: str, raw_path: bytes) -> bool:
    return verb in ("GET", "HEAD") and (raw_path + b"/").startswith(_ROOT + b"/")


def console_response(request: Request) -> Response:
    if (path := request.scope["raw_path"]) == _ROOT:
        return RedirectResponse("console/")  # Relative, as a proxy may have added a prefix.
    if (file := _files().get(path.removeprefix(_ROOT + b"/") or b"index.html")) is None:
        raise Refusal(Reason.ROUTE_NOT_FOUND, "the console has no such file; it is at /console/")
    content, media_type = file
    headers = _HEADERS | {"etag": f'"{hashlib.sha256(content).hexdigest()[:32]}"'}
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=media_type)


@functools.cache
def _files() -> dict[bytes, tuple[bytes, str]]:
    """Read together, so that an upgrade under a running gateway can't mix two versions."""
    return {
        bytes(path.relative_to(_FOLDER)): (path.read_bytes(), _MEDIA_TYPES[path.suffix])
        for path in _FOLDER.rglob("*")
        if path.suffix in _MEDIA_TYPES
    }

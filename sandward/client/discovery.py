"""Finds the master: from arguments, else the environment, else the files of a master on this machine."""

import contextlib
import os
import re
from pathlib import Path

from sandward.client.connection import Connection
from sandward.client.errors import InvalidArgumentError, UnauthenticatedError, UnavailableError
from sandward.client.transport import Transport
from sandward.wire.endpoint import Endpoint
from sandward.wire.fields import grpc_target
from sandward.wire.home import ADDRESS_FILE, ESCALATION_ADDRESS_FILE, TOKEN_FILE, sandward_home

# Starting a sandbox may wait ten minutes for its entrypoint.
_MASTER_SECONDS = 720
_RECONNECT_SECONDS = 300


def find_master(address: str | None = None, ca_file: str | Path | None = None) -> Endpoint:
    home = sandward_home()
    address = address or os.environ.get("SANDWARD_ADDRESS") or _read(home / ADDRESS_FILE)
    address = address or _read(home / ESCALATION_ADDRESS_FILE)
    if not address:
        raise UnavailableError(f"no master is serving {home}; run `sandward serve`, or set SANDWARD_ADDRESS")
    try:
        grpc_target(address)
    except ValueError as error:
        raise InvalidArgumentError(f"{address} {error}") from None
    ca_file = ca_file or os.environ.get("SANDWARD_TLS_CA")
    try:
        return Endpoint(address.strip(), Path(ca_file).read_bytes() if ca_file else None)
    except OSError as error:
        raise InvalidArgumentError(f"{ca_file}: {error.strerror}") from None


def find_token(address: str, token: str | None = None) -> str:
    token = token or os.environ.get("SANDWARD_API_TOKEN") or os.environ.get("APP_API_TOKEN")
    if not token and _is_local(address):
        token = _read(sandward_home() / TOKEN_FILE)
    if not token:
        raise UnauthenticatedError(
            f"there is no API key for {address}; set SANDWARD_API_TOKEN", "TOKEN_MISSING"
        )
    if not re.fullmatch("[!-~]+", token.strip()):
        raise UnauthenticatedError(
            "the API key holds a space or a character that is not ASCII", "TOKEN_INVALID"
        )
    return token.strip()


def connect_to_master(
    transport: Transport,
    address: str | None,
    token: str | None,
    ca_file: str | Path | None,
    reconnect_timeout: float | None,
) -> Connection:
    endpoint = find_master(address, ca_file)
    token = find_token(endpoint.address, token)
    return Connection(transport, endpoint, token, _MASTER_SECONDS, _reconnect_seconds(reconnect_timeout))


def _reconnect_seconds(given: float | None) -> float:
    name = "SANDWARD_RECONNECT_TIMEOUT" if given is None else "reconnect_timeout"
    value = os.environ.get(name, "").strip() or _RECONNECT_SECONDS if given is None else given
    with contextlib.suppress(ValueError):
        if float(value) >= 0:
            return float(value)
    raise InvalidArgumentError(f"{name}: {value!r} is not a number of seconds", "INVALID_FIELD")


def _is_local(address: str) -> bool:
    """This machine's key is never sent to another."""
    return bool(re.fullmatch(r"unix:.*|(grpcs://)?(localhost|127\.0\.0\.1|\[::1\]):\d+", address.strip()))


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig").strip()
    except (FileNotFoundError, PermissionError):
        return ""

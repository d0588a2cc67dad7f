"""Sends each request to the control routes, to a sandbox's own, or to one of its ports."""

import base64
import contextlib
import logging
import re
from collections.abc import Awaitable, Callable
from urllib.parse import unquote

from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from sandward.client.errors import (
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    SandwardError,
    UnauthenticatedError,
    UnimplementedError,
)
from sandward.gateway.e2b import (
    builds,
    connect,
    describing,
    filesystem,
    interpreter,
    ports,
    processes,
    sandboxes,
    snapshots,
    templates,
    transfers,
    watches,
)
from sandward.gateway.e2b.errors import code_of, form_of, gone
from sandward.gateway.e2b.exchange import IDLE_SECONDS, Exchange
from sandward.gateway.e2b.inside import Entrances, Inside
from sandward.gateway.leaving import until_the_caller_leaves
from sandward.gateway.metrics import GatewayMetrics, Measurement
from sandward.gateway.upstream import Upstream
from sandward.master.v1.sandbox_pb2 import CreateKeylessLeaseRequest

_ENVD_PORT, _INTERPRETER_PORT = 49983, 49999
# Without it the SDKs would take E2B's own domain, and send tokens there.
_NO_DOMAIN = "e2b-domain-is-not-set.invalid"
# It is read before its key is checked.
_MAX_CONTROL_BYTES = 256 * 1024
_HOST = re.compile(r"([0-9]{1,5})-([0-9a-z]{16})\..+", re.IGNORECASE)
_RPCS: dict[str, Callable[[Exchange, Inside], Awaitable[None]]] = {
    "/process.Process/Start": processes.start,
    "/process.Process/Connect": processes.reconnect,
    "/process.Process/List": processes.list_processes,
    "/process.Process/SendInput": processes.send_input,
    "/process.Process/StreamInput": processes.stream_input,
    "/process.Process/CloseStdin": processes.close_stdin,
    "/process.Process/SendSignal": processes.send_signal,
    "/process.Process/Update": processes.update,
    "/filesystem.Filesystem/Stat": filesystem.describe,
    "/filesystem.Filesystem/ListDir": filesystem.list_folder,
    "/filesystem.Filesystem/MakeDir": filesystem.make_folder,
    "/filesystem.Filesystem/Move": filesystem.move,
    "/filesystem.Filesystem/Remove": filesystem.remove,
    "/filesystem.Filesystem/CreateWatcher": watches.create_watcher,
    "/filesystem.Filesystem/GetWatcherEvents": watches.watcher_events,
    "/filesystem.Filesystem/RemoveWatcher": watches.remove_watcher,
    "/filesystem.Filesystem/WatchDir": watches.watch,
}

logger = logging.getLogger(__name__)


class E2bGateway:
    def __init__(self, upstream: Upstream, domain: str | None, metrics: GatewayMetrics) -> None:
        self._metrics = metrics
        self._upstream, self._domain = upstream, domain or _NO_DOMAIN
        self._entrances, self._builds = Entrances(upstream), builds.Builds()
        routes: dict[str, Callable[..., Awaitable[None]]] = {
            "POST /sandboxes": sandboxes.create,
            "GET /sandboxes": describing.list_sandboxes,
            "GET /sandboxes/*": describing.get,
            "DELETE /sandboxes/*": sandboxes.kill,
            "POST /sandboxes/*/connect": sandboxes.connect,
            "POST /sandboxes/*/resume": sandboxes.connect,
            "POST /sandboxes/*/timeout": sandboxes.set_timeout,
            "POST /sandboxes/*/pause": sandboxes.pause,
            "POST /sandboxes/*/fork": sandboxes.fork,
            "GET /sandboxes/*/metrics": describing.metrics,
            "POST /sandboxes/*/snapshots": snapshots.create,
            "GET /snapshots": snapshots.list_snapshots,
            "POST /templates": builds.request_build,
            "GET /templates/aliases/*": templates.alias,
            "GET /templates/*/tags": templates.tags,
            "GET /templates/*/files/*": builds.upload_link,
            "POST /templates/*/builds/*": self._builds.start,
            "GET /templates/*/builds/*/status": builds.status,
            "DELETE /templates/(?!tags$)*": templates.delete,
        }
        self._routes = {
            re.compile(each.replace("*", "([^/]+)")): (each.replace("(?!tags$)", ""), serve)
            for each, serve in routes.items()
        }

    async def aclose(self) -> None:
        await self._builds.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await until_the_caller_leaves(scope, receive, lambda request: self._answer(request, send))

    async def _answer(self, request: Request, send: Send) -> None:
        with self._metrics.request("e2b") as measurement:
            await self._dispatch(Exchange(self._upstream, self._domain, request, send), measurement)

    async def _dispatch(self, exchange: Exchange, measurement: Measurement) -> None:
        sandbox_id, port = "", 0
        try:
            sandbox_id, port = _addressee(exchange)
            path = exchange.request.scope["path"]
            if port not in (0, _ENVD_PORT, _INTERPRETER_PORT):
                measurement.operation = "port"
                await self._serve_port(exchange, sandbox_id, port)
            elif port == _INTERPRETER_PORT:
                measurement.operation = "code"
                await self._serve_code(exchange, sandbox_id)
            elif path == "/files":
                measurement.operation = path
                await self._serve_file(exchange, sandbox_id)
            elif path in _RPCS or (path == "/health" and sandbox_id):
                measurement.operation = path
                await self._serve_envd(exchange, sandbox_id, path)
            else:
                await self._serve_control(exchange, measurement)
        except SandwardError as error:
            measurement.code = code_of(error)
            await _fail(exchange, error, sandbox_id, port)
        except ClientDisconnect:
            measurement.code = "CANCELLED"
        except Exception:
            measurement.code = "INTERNAL"
            logger.exception("a request to the E2B endpoint failed")
            await _fail(exchange, SandwardError("internal error in the gateway"), sandbox_id, port)

    async def _serve_control(self, exchange: Exchange, measurement: Measurement) -> None:
        verb, path = exchange.request.method, exchange.request.scope["raw_path"].decode("latin-1")
        await exchange.read_whole(_MAX_CONTROL_BYTES)
        with exchange.connection.in_use(IDLE_SECONDS):
            if path == "/health":
                measurement.operation = "health"
                return await exchange.json({})
            for pattern, (operation, serve) in self._routes.items():
                if match := pattern.fullmatch(f"{verb} {re.sub('^/v[23]/', '/', path)}"):
                    measurement.operation = operation
                    return await serve(exchange, *map(unquote, match.groups()))
        raise UnimplementedError(f"{verb} {path[:200]} is not supported by Sandward's E2B endpoint")

    async def _serve_envd(self, exchange: Exchange, sandbox_id: str, path: str) -> None:
        if (serve := _RPCS.get(path)) is not processes.stream_input:
            await exchange.read_whole()
        token = exchange.headers.get("x-access-token", "")
        # A body that is yet to come may only be waited for once the token is known to be good.
        async with self._entrances.enter(
            sandbox_id, token, afresh=serve in (None, processes.stream_input)
        ) as inside:
            with exchange.connection.in_use(IDLE_SECONDS):
                if serve is None:
                    await exchange.json(None, 204)
                else:
                    connect.require_json(exchange)
                    await serve(exchange, inside.as_user(_user_of(exchange)))

    async def _serve_code(self, exchange: Exchange, sandbox_id: str) -> None:
        """The SDKs' calls about contexts carry only the traffic token, which can run no code."""
        await exchange.read_whole()
        token = exchange.headers.get("x-access-token") or exchange.headers.get(ports.TRAFFIC_TOKEN, "")
        async with self._entrances.enter(sandbox_id, token) as inside:
            with exchange.connection.in_use(IDLE_SECONDS):
                await interpreter.serve(exchange, inside)

    async def _serve_file(self, exchange: Exchange, sandbox_id: str) -> None:
        query, reads = exchange.query, exchange.request.method == "GET"
        if not reads and exchange.request.method not in ("POST", "PUT"):
            raise UnimplementedError("/files takes GET, POST and PUT")
        given, user, token = (
            query.get("path", ""),
            query.get("username", ""),
            exchange.headers.get("x-access-token", ""),
        )
        signed = None
        if not token:
            if not query.get("signature"):
                raise UnauthenticatedError("missing signature query parameter, or X-Access-Token")
            request = CreateKeylessLeaseRequest(sandbox_id=sandbox_id, path=given, user=user)
            request.operation, request.signature = "read" if reads else "write", query["signature"]
            request.expiration = query.get("signature_expiration", "")
            token = (signed := await self._entrances.keyless(request)).token
        async with self._entrances.enter(sandbox_id, token) as inside:
            inside = inside.as_user(user)
            path = signed.path if signed else inside.path(given) if given or reads else ""
            with exchange.connection.in_use(IDLE_SECONDS):
                await (transfers.download if reads else transfers.upload)(exchange, inside, path)

    async def _serve_port(self, exchange: Exchange, sandbox_id: str, port: int) -> None:
        try:
            token = exchange.headers.get(ports.TRAFFIC_TOKEN) or await self._entrances.public_token(
                sandbox_id
            )
            async with self._entrances.enter(sandbox_id, token) as inside:
                with exchange.connection.in_use(IDLE_SECONDS):
                    await ports.forward(exchange, inside, port)
        except NotFoundError:
            raise gone(sandbox_id, "it has ended, or never was") from None
        except UnauthenticatedError as error:
            raise PermissionDeniedError(f"{ports.TRAFFIC_TOKEN}: {error}") from None


def _addressee(exchange: Exchange) -> tuple[str, int]:
    """The sandbox and its port; or "" and 0, for the control routes."""
    if match := _HOST.fullmatch(exchange.headers.get("host", "")):
        port, sandbox_id = match[1], match[2].lower()
    elif sandbox_id := exchange.headers.get("e2b-sandbox-id", ""):
        port = exchange.headers.get("e2b-sandbox-port", str(_ENVD_PORT))
    else:
        return "", 0
    if not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 2**16):
        raise InvalidArgumentError("the port must be from 1 to 65535")
    return sandbox_id, int(port)


def _user_of(exchange: Exchange) -> str:
    scheme, _, encoded = exchange.headers.get("authorization", "").partition(" ")
    with contextlib.suppress(ValueError):
        return (
            base64.b64decode(encoded, validate=True).decode().partition(":")[0] if scheme == "Basic" else ""
        )
    raise InvalidArgumentError("Authorization: is not a user's name in base64")


async def _fail(exchange: Exchange, error: SandwardError, sandbox_id: str, port: int) -> None:
    (status, word), message = form_of(error), str(error)
    is_rpc = port in (0, _ENVD_PORT) and exchange.request.scope["path"] in _RPCS
    if is_rpc and exchange.headers.get("content-type", "").startswith(connect.STREAM):
        if error.reason == "GONE" and exchange.streaming:
            # Without the words of `gone`, the SDKs ask /health, and then say that it ended in mid-call.
            message = f"sandbox {sandbox_id} ended or was paused before the stream's end"
        await connect.send(exchange, end={"error": {"code": word, "message": message}})
    elif not exchange.streaming:
        about = {"sandboxId": sandbox_id, "port": port} if status == 502 else {}
        wait = error.metadata.get("retry_after", "")
        headers = {"retry-after": wait} if re.fullmatch("[0-9]{1,9}", wait) else {}
        await exchange.json({"code": word if is_rpc else status, "message": message} | about, status, headers)
    # Any other answer is left without its last chunk, which a client takes for a broken one.

"""One channel and its credentials. Methods are called by their names in the protos."""

import contextlib
import numbers
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import Any, TypeVar

import grpc
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message

from sandward.client.errors import InvalidArgumentError, SandwardError, UnavailableError, error_for, error_of
from sandward.client.transport import Transport
from sandward.wire import heartbeats
from sandward.wire.endpoint import INTERRUPTED, Endpoint, is_broken_connection, keep_status, was_never_sent
from sandward.wire.errors import field_refusal
from sandward.wire.status import error_info, status_in
from sandward.wire.tracing import trace_headers

M = TypeVar("M", bound=Message)

# gRPC's default, which every Sandward server keeps.
_MAX_REQUEST_BYTES = 4 * 2**20


def duration(seconds: float | None) -> Duration | None:
    if seconds is None:
        return None
    if not isinstance(seconds, numbers.Real) or not abs(seconds) < 1e10:
        raise InvalidArgumentError(f"{seconds!r} is not a usable number of seconds", "INVALID_FIELD")
    message = Duration()
    message.FromNanoseconds(round(seconds * 1e9))
    return message


def enum_values(enum: Any, names: Iterable[str]) -> list[Any]:
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    known = {name.removeprefix(prefix).lower(): number for name, number in enum.items() if number}
    try:
        return [known[name.lower()] for name in ([names] if isinstance(names, str) else names)]
    except KeyError as error:
        raise InvalidArgumentError(f"{error} is not one of {', '.join(known)}", "INVALID_FIELD") from None


class _Moved(UnavailableError):
    """The server has a new address, and the call never left."""


class Connection:
    def __init__(
        self,
        transport: Transport,
        endpoint: Endpoint,
        token: str,
        timeout: float | None = None,
        reconnect_timeout: float = 0,
    ) -> None:
        """`timeout` is the default for a call that streams nothing. outages.py uses `reconnect_timeout`."""
        self.transport = transport
        self.endpoint = endpoint
        self.token = token
        self.reconnect_timeout = reconnect_timeout
        self.was_answered = False
        self.closed = False
        self._timeout = timeout
        # Called when the server is out of reach. It may raise an error that says why.
        self.explain_outage: Callable[[], Awaitable[None]] | None = None
        self._dial()

    async def call(self, name: str, request: Message, answer: type[M], timeout: float | None = None) -> M:
        try:
            async with self._typed_errors():
                response: M = await self.transport.result(
                    self._start(name, request, request, answer, timeout or self._timeout)
                )
        except _Moved:
            return await self.call(name, request, answer, timeout)
        self.was_answered = True
        return response

    async def send(self, name: str, first: Message, requests: Iterator[Message], answer: type[M]) -> M:
        """Call a method that takes a stream. `first` is one of the requests."""
        async with self._typed_errors():
            response: M = await self.transport.result(self._start(name, first, requests, answer, None))
        return response

    async def stream(
        self,
        name: str,
        request: Message,
        answer: type[M],
        requests: Iterator[Message] | None = None,
        timeout: float | None = None,
    ) -> AsyncGenerator[M, None]:
        """For a method that also takes a stream, `request` is one of the `requests`. Hides heartbeats."""
        call = self._start(name, request, requests or request, answer, timeout, heartbeats.request_header())
        heartbeat = answer()
        try:
            async with self._typed_errors(), contextlib.aclosing(self.transport.messages(call)) as messages:
                async for message in messages:
                    if message != heartbeat:
                        yield message
        except _Moved:
            if requests:
                raise
            async with contextlib.aclosing(self.stream(name, request, answer, timeout=timeout)) as messages:
                async for message in messages:
                    yield message
        finally:
            call.cancel()

    async def pages(self, name: str, request: Any, answer: type[M]) -> AsyncGenerator[M, None]:
        request.page_size = 1000
        while True:
            page: Any = await self.call(name, request, answer)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def move_to(self, endpoint: Endpoint) -> None:
        if endpoint.address != self.endpoint.address:
            self.endpoint = endpoint
            self._dial()

    async def close(self) -> None:
        if not self.closed:
            self.closed = True
            await self.transport.result(self._channel.close())

    def _start(
        self,
        name: str,
        sample: Message,
        payload: object,
        answer: type[M],
        timeout: float | None,
        *headers: tuple[str, str],
    ) -> Any:
        if self.closed:
            raise SandwardError("the connection has been closed")
        _check_size(sample)
        if name not in self._methods:
            method = find_method(type(sample), name)
            shape = "_".join(
                "stream" if each else "unary" for each in (method.client_streaming, method.server_streaming)
            )
            self._methods[name] = getattr(self._channel, shape)(
                f"/{method.containing_service.full_name}/{name}",
                request_serializer=type(sample).SerializeToString,
                response_deserializer=answer.FromString,
            )
        metadata = (("authorization", f"Bearer {self.token}"), *trace_headers(), *headers)
        try:
            call = self._methods[name](payload, metadata=metadata, timeout=timeout)
        except ValueError:
            if not self.closed:  # By another thread, this moment.
                raise
            raise SandwardError("the connection has been closed") from None
        if payload is not sample:
            keep_status(call)
        return call

    def _dial(self) -> None:
        self._channel = self.endpoint.open(self.transport.channels)
        self._methods: dict[str, Any] = {}

    @contextlib.asynccontextmanager
    async def _typed_errors(self) -> AsyncIterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            reason, metadata = error_info(status_in(error.trailing_metadata()))
            if reason == "AGENT_UNREACHABLE" and self.explain_outage:
                await self.explain_outage()
            details = error.details() or ""
            if is_broken_connection(error.code(), details) and not reason:
                self._dial()  # The old channel would fail every call until its backoff had passed.
                address = self.endpoint.address
                if self.explain_outage:
                    await self.explain_outage()
                unsent = was_never_sent(details)
                if self.endpoint.address != address:
                    raise (_Moved if unsent else UnavailableError)(
                        "the sandbox was restarted; try again"
                    ) from None
                cause = details.rpartition(address.removeprefix("unix://") + ": ")[2]
                raise UnavailableError(
                    f"nothing answers at {address} ({cause})",
                    metadata={} if unsent else {INTERRUPTED: "true"},
                ) from None
            raise error_for(error.code().name, details, reason, metadata) from None


def _check_size(request: Message) -> None:
    """gRPC's own refusal has no reason, names no field, and looks like one that is worth a retry."""
    if (size := request.ByteSize()) > _MAX_REQUEST_BYTES:
        problem = f"makes the request {size} bytes long; a whole request holds at most {_MAX_REQUEST_BYTES}"
        raise error_of(field_refusal(_largest_field(request), problem))


def _largest_field(message: Message) -> str:
    name, value = max(
        ((field.name, value) for field, value in message.ListFields()),
        key=lambda pair: type(message)(**dict([pair])).ByteSize(),
    )
    return f"{name}.{_largest_field(value)}" if isinstance(value, Message) and value.ListFields() else name


def find_method(request: type[Message], name: str) -> Any:
    """Each request is declared in the same file as its service."""
    services = request.DESCRIPTOR.file.services_by_name.values()
    return next(each for service in services for each in service.methods if each.name == name)

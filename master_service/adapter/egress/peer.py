"""One end of a connection that the proxy carries."""

import h11

from master_service.adapter.egress.routing import Stopped
from sandward.wire.piping import Stream, join
from sandward.wire.text import visible

CHUNK_BYTES = 256 * 1024
_MAX_HEAD_BYTES = 64 * 1024


class Peer:
    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], stream: Stream) -> None:
        self.connection = h11.Connection(role, _MAX_HEAD_BYTES)
        self.stream = stream

    async def receive(self) -> h11.Event:
        while not isinstance(event := self.connection.next_event(), h11.Event):
            if event is h11.PAUSED:
                return h11.ConnectionClosed()
            self.connection.receive_data(await self.stream[0].read(CHUNK_BYTES))
        return event

    async def send(self, event: h11.Event) -> None:
        self.stream[1].write(self.connection.send(event) or b"")
        await self.stream[1].drain()

    async def splice(self, other: "Peer") -> None:
        """HTTP is over: carries bytes both ways, beginning with those that were read ahead."""
        other.stream[1].write(self.connection.trailing_data[0])
        self.stream[1].write(other.connection.trailing_data[0])
        await join(self.stream, other.stream)

    async def refuse(self, stopped: Stopped) -> None:
        """The cause is in the status line too, which is all that most clients show of a CONNECT."""
        cause = visible(f"Sandward: {stopped}").encode("ascii", "backslashreplace")
        headers = [
            ("content-type", "text/plain"),
            ("content-length", str(len(cause) + 1)),
            ("connection", "close"),
        ]
        await self.send(h11.Response(status_code=stopped.status, headers=headers, reason=cause))
        await self.send(h11.Data(cause + b"\n"))

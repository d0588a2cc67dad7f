"""A local TCP port that leads to a port in a sandbox. It runs on threads, for both kinds of client."""

import contextlib
import logging
import selectors
import socket
import socketserver
import threading
from collections.abc import Iterator
from typing import Self

from sandward.agent.v1.agent_pb2 import ForwardPortRequest, ForwardPortResponse
from sandward.client.connection import Connection
from sandward.client.errors import SandwardError
from sandward.client.transport import BlockingTransport, complete
from sandward.wire import heartbeats
from sandward.wire.endpoint import Endpoint

_CHUNK_BYTES = 256 * 1024

logger = logging.getLogger("sandward.client")


class PortForward:
    """Listens on 127.0.0.1 until it is closed. Anyone on this machine can connect to it."""

    def __init__(self, endpoint: Endpoint, token: str, first: ForwardPortRequest, local_port: int) -> None:
        self._first = first
        self._server = _Server(("127.0.0.1", local_port), lambda peer, *_: complete(self._carry(peer)))  # type: ignore[arg-type]
        self._agent = Connection(BlockingTransport(), endpoint, token)
        self.local_port: int = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        complete(self._agent.close())

    async def _carry(self, peer: socket.socket) -> None:
        def requests() -> Iterator[ForwardPortRequest]:
            yield self._first
            with contextlib.suppress(OSError, ValueError), selectors.PollSelector() as selector:
                selector.register(peer, selectors.EVENT_READ)
                while True:
                    if not selector.select(heartbeats.SECONDS):
                        yield ForwardPortRequest()  # A proxy also times out a stream's quiet requests.
                    elif data := peer.recv(_CHUNK_BYTES):
                        yield ForwardPortRequest(data=data)
                    else:
                        return

        responses = self._agent.stream("ForwardPort", self._first, ForwardPortResponse, requests())
        try:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            async for response in responses:
                peer.sendall(response.data)
        except SandwardError as error:
            if not self._agent.closed:
                logger.warning("a forwarded connection failed: %s", error)
        except OSError:
            pass  # The local peer has left.
        finally:
            await responses.aclose()
            with contextlib.suppress(OSError):
                peer.shutdown(socket.SHUT_RDWR)  # Wakes the thread that reads it.


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

"""A pod's store, which the master reaches through its agent."""

import asyncio
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from master_service.adapter.agents.link import GrpcAgentLink
from sandward.agent.v1 import control_pb2 as pb
from sandward.wire.checkpoints.shelves import MAX_FILE_BYTES
from sandward.wire.errors import Reason, Refusal


@dataclass(frozen=True)
class PodShelf:
    """For a thread other than that of the link's event loop."""

    link: GrpcAgentLink
    loop: asyncio.AbstractEventLoop
    agent: tuple[str, str]

    def sizes(self) -> dict[str, int]:
        return dict(self._ask("ListStored", pb.ListStoredRequest()).sizes)

    def read(self, name: str, offset: int = 0, length: int = MAX_FILE_BYTES) -> bytes:
        request = pb.ReadStoredRequest(name=name, offset=min(offset, MAX_FILE_BYTES), length=length)
        try:
            return bytes(self._ask("ReadStored", request).data)
        except Refusal as refusal:
            raise FileNotFoundError(name) if refusal.reason == Reason.FILE_NOT_FOUND else refusal from None

    def write(self, name: str, data: bytes) -> None:
        self._ask("WriteStored", pb.WriteStoredRequest(name=name, data=data))

    def remove(self, name: str) -> None:
        """Only its agent removes anything there."""

    def _ask(self, method: str, request: Message) -> Any:
        return asyncio.run_coroutine_threadsafe(
            self.link.ask(*self.agent, method, request), self.loop
        ).result()

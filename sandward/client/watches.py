"""A folder that is being watched."""

import contextlib
from typing import Self

from google.protobuf.empty_pb2 import Empty

from sandward.agent.v1 import file_pb2 as pb
from sandward.client import outages
from sandward.client.connection import Connection, duration
from sandward.client.errors import NotFoundError, SandwardError


class AsyncWatch:
    """Each change since it was made is kept for `read`. One that goes unread for ten minutes ends."""

    def __init__(self, agent: Connection, chat_id: str, watch_id: str) -> None:
        self.watch_id = watch_id
        self._agent, self._chat_id, self._cursor = agent, chat_id, ""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with contextlib.suppress(SandwardError):  # It ends by itself.
            await self.close()

    async def read(self, wait: float = 30) -> pb.ReadWatchResponse:
        """The `events` since the last read, waiting that long for one. `lost`: some are missing."""
        request = pb.ReadWatchRequest(
            chat_id=self._chat_id, watch_id=self.watch_id, cursor=self._cursor, wait=duration(wait)
        )
        answer = await outages.with_agent(self._agent, self._chat_id).call(
            lambda: self._agent.call("ReadWatch", request, pb.ReadWatchResponse)
        )
        self._cursor = answer.cursor
        return answer

    async def close(self) -> None:
        with contextlib.suppress(NotFoundError):
            await self._agent.call(
                "DeleteWatch", pb.DeleteWatchRequest(chat_id=self._chat_id, watch_id=self.watch_id), Empty
            )

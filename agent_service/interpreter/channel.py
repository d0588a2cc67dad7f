"""One connection to a kernel: Jupyter's messages, in ZeroMQ's framing (ZMTP 3.0), on a Unix socket.

libzmq would take in a message of any size, and be loaded into the one process that the workload must not
corrupt. The kernel is workload, so each size is checked here before anything is read or parsed.
"""

import asyncio
import hmac
import json
import os
import re
import stat
import time
from typing import Any, NamedTuple, Self

MAX_MESSAGE_BYTES = 8 * 2**20
_MAX_FRAMES = 16
_MAX_HEADER_BYTES = 4096
# Parsed, the JSON outside of strings takes some thirty times its size.
_MAX_STRUCTURE_BYTES, _MAX_STRINGS = 2**19, 100_000
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_GREETING = (b"\xff" + bytes(8) + b"\x7f\x03\x00NULL").ljust(64, b"\0")
_MORE, _LONG, _COMMAND = 1, 2, 4
_DELIMITER = b"<IDS|MSG>"


class Message(NamedTuple):
    kind: str
    # The id of the request that it answers.
    parent: str
    # None if it is past a limit, or no JSON object.
    content: dict[str, Any] | None


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, key: str) -> None:
        self._reader, self._writer, self._key = reader, writer, key

    @classmethod
    async def open(cls, path: str, socket_type: bytes, key: str) -> Self:
        """Raises OSError or EOFError until the kernel listens there."""
        fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)  # A link could lead where only the agent may go.
        try:
            if not stat.S_ISSOCK(os.fstat(fd).st_mode):
                raise OSError("not a socket")
            channel = cls(*await asyncio.open_unix_connection(f"/proc/self/fd/{fd}"), key)
        finally:
            os.close(fd)
        try:
            channel._writer.write(_GREETING)
            await channel._reader.readexactly(len(_GREETING))
            channel._write(_COMMAND, b"\x05READY\x0bSocket-Type" + len(socket_type).to_bytes(4) + socket_type)
            await channel._frames()
        except BaseException:
            channel.close()
            raise
        if socket_type == b"SUB":
            channel._write(0, b"\x01")  # To every topic.
        return channel

    def send(self, kind: str, content: dict[str, Any], metadata: dict[str, Any] | None = None) -> str:
        """Gives the message's id."""
        header = {"msg_id": os.urandom(16).hex(), "msg_type": kind, "version": "5.3"}
        header |= {"session": "sandward", "username": "", "date": time.strftime("%FT%TZ", time.gmtime())}
        parts = [json.dumps(each).encode() for each in (header, {}, metadata or {}, content)]
        signature = hmac.new(self._key.encode(), b"".join(parts), "sha256").hexdigest().encode()
        if self._writer.transport.get_write_buffer_size() > MAX_MESSAGE_BYTES:
            self.close()  # It answers what it has not read.
        for frame in (_DELIMITER, signature, *parts[:-1]):
            self._write(_MORE, frame)
        self._write(0, parts[-1])
        return header["msg_id"]

    async def receive(self) -> Message:
        """Raises OSError or EOFError at the connection's end."""
        while True:
            frames = await self._frames()
            parts = frames[frames.index(_DELIMITER) + 2 :] if _DELIMITER in frames else []
            if len(parts) >= 4:
                header, parent = (_parsed(each[:_MAX_HEADER_BYTES]) or {} for each in parts[:2])
                return Message(str(header.get("msg_type")), str(parent.get("msg_id")), _parsed(parts[3]))

    def close(self) -> None:
        self._writer.transport.abort()

    def _write(self, flags: int, frame: bytes) -> None:
        size = (
            bytes([flags, len(frame)])
            if len(frame) < 256
            else bytes([flags | _LONG]) + len(frame).to_bytes(8)
        )
        if not self._writer.is_closing():
            self._writer.write(size + frame)

    async def _frames(self) -> list[bytes]:
        """One that doesn't fit is read in pieces, and comes as an empty one."""
        frames: list[bytes] = []
        room, flags = MAX_MESSAGE_BYTES, _MORE
        while flags & _MORE:
            flags = (await self._reader.readexactly(1))[0]
            size = int.from_bytes(await self._reader.readexactly(8 if flags & _LONG else 1))
            frame = b""
            if size <= room:
                frame, room = await self._reader.readexactly(size), room - size
            else:
                while size:
                    size -= len(await self._reader.readexactly(min(size, 2**16)))
            if len(frames) < _MAX_FRAMES:
                frames.append(frame)
        await asyncio.sleep(0)  # A flood leaves the agent time for its other work.
        return frames


def _parsed(text: bytes) -> dict[str, Any] | None:
    if len(text) > _MAX_STRUCTURE_BYTES and len(_STRING.sub(b"", text, _MAX_STRINGS)) > _MAX_STRUCTURE_BYTES:
        return None
    try:
        value = json.loads(text.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None

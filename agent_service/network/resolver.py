"""Answers the workload's lookups from the allow-list alone, so that none leaves the sandbox.

A listed name gets a stand-in address, by which a connection to it is known. The host's proxy is then given
the name, and finds the real address. Any other name doesn't exist, unless the proxy would ask about it.
"""

import asyncio
import itertools
import re
import socket
import struct
from collections import OrderedDict
from collections.abc import Collection
from typing import Any, cast

from agent_service.network.redirection import NAMES_PREFIX, listed_addresses

# A wildcard stands for any number of names. The one that was used longest ago is forgotten.
_MAX_NAMES = 4096
_TTL_SECONDS = 30
_HEADER_BYTES, _MAX_NAME_BYTES = 12, 255
_ANSWER_FLAGS, _RECURSION_DESIRED, _NO_SUCH_NAME = 0x8480, 0x0100, 3
_ADDRESS_QUESTION = struct.pack(">HH", 1, 1)
_SAME_NAME = b"\xc0\x0c"
_LABEL = re.compile(rb"[a-z0-9_-]{1,63}")


class Resolver(asyncio.DatagramProtocol):
    def __init__(self, allow: Collection[str], *, any_name: bool = False) -> None:
        self._any_name = any_name
        self._hosts = {each.rpartition(":")[0] for each in allow}
        self._suffixes = tuple(each[1:] for each in self._hosts if each.startswith("*."))
        self._listed = {address for address, _ in listed_addresses(allow, socket.AF_INET)}
        self._names: OrderedDict[bytes, str] = OrderedDict()
        self._addresses: dict[str, bytes] = {}
        self._issued = itertools.count(1)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, addr: tuple[str | Any, int]) -> None:
        if answer := self.answer(data):
            self._transport.sendto(answer, addr)

    def name_of(self, address: str) -> str | None:
        if ":" in address or (packed := socket.inet_aton(address)) not in self._names:
            return None
        self._names.move_to_end(packed)
        return self._names[packed]

    def answer(self, query: bytes) -> bytes | None:
        """None for what is not an ordinary query with one question."""
        labels, end = [], _HEADER_BYTES
        while end < min(len(query), _HEADER_BYTES + _MAX_NAME_BYTES) and query[end]:
            labels.append(query[end + 1 : end + 1 + query[end]].lower())
            end += 1 + query[end]
        if len(query) < end + 5 or query[end] or query[2] & 0xF8 or query[4:6] != b"\0\1":
            return None
        name = b".".join(labels).decode() if all(map(_LABEL.fullmatch, labels)) else ""
        question, record = query[_HEADER_BYTES : end + 5], b""
        flags = _ANSWER_FLAGS | int.from_bytes(query[2:4]) & _RECURSION_DESIRED
        if not (name in self._hosts or name.endswith(self._suffixes) or (self._any_name and name)):
            flags |= _NO_SUCH_NAME
        elif question.endswith(_ADDRESS_QUESTION):
            record = (
                _SAME_NAME + _ADDRESS_QUESTION + struct.pack(">IH4s", _TTL_SECONDS, 4, self._address(name))
            )
        return query[:2] + struct.pack(">3H4x", flags, 1, bool(record)) + question + record

    def _address(self, name: str) -> bytes:
        if name not in self._addresses:
            if len(self._names) >= _MAX_NAMES:
                del self._addresses[self._names.popitem(last=False)[1]]
            candidates = (NAMES_PREFIX + (number % 2**16).to_bytes(2) for number in self._issued)
            free = next(each for each in candidates if each not in self._names and each not in self._listed)
            self._addresses[name], self._names[free] = free, name
        self._names.move_to_end(self._addresses[name])
        return self._addresses[name]

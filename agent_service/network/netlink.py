"""Writes routes and nftables rules to the kernel, as a sandbox has neither `ip` nor `nft`.

The numbers are those of linux/rtnetlink.h and linux/netfilter/nf_tables.h.
"""

import contextlib
import os
import socket
import struct
from collections.abc import Iterable

_ROUTE, _NETFILTER = 0, 12
_REQUEST, _CREATE, _APPEND, _NESTED = 0x1, 0x400, 0x800, 0x8000
_NEW_ROUTE, _LOCAL_TABLE, _STATIC, _HOST_SCOPE, _LOCAL_TYPE, _LOOPBACK_INDEX = 24, 255, 4, 254, 2, 1
_BATCH_BEGIN, _BATCH_END, _NFTABLES, _NEW_TABLE, _NEW_CHAIN, _NEW_RULE = 16, 17, 10, 0, 3, 6
_OUTPUT_HOOK, _NAT_PRIORITY, _REGISTER = 3, -100, 1
_PRIORITY_KEY, _PROTOCOL_KEY, _NETWORK_HEADER, _TRANSPORT_HEADER = 2, 16, 1, 2
_DESTINATION_OFFSET = {socket.AF_INET: 16, socket.AF_INET6: 24}
_NFTABLES_FAMILY = {socket.AF_INET: 2, socket.AF_INET6: 10}
_NAME = "sandward"

# The values of attributes, by their numbers.
_Attributes = dict[int, "bytes | str | int | _Attributes"]


def add_local_route(family: socket.AddressFamily, prefix: bytes, source: bytes) -> None:
    """Makes the addresses that begin with `prefix` the loopback's. Raises OSError."""
    head = struct.pack("8B4x", family, 8 * len(prefix), 0, 0, _LOCAL_TABLE, _STATIC, _HOST_SCOPE, _LOCAL_TYPE)
    route = _packed({1: prefix.ljust(len(source), b"\0"), 4: struct.pack("I", _LOOPBACK_INDEX), 7: source})
    _send(_ROUTE, _message(_NEW_ROUTE, _CREATE, head + route))


def redirect(
    family: socket.AddressFamily,
    matches: Iterable[tuple[int, bytes, int | None]],
    to_port: int,
    exempt_priority: int,
) -> None:
    """Sends what matches to a loopback port. Each match is a protocol, a prefix, and a port or None for any.

    Raises OSError, and then has changed nothing.
    """

    def change(kind: int, attributes: bytes) -> bytes:
        head = struct.pack("B3x", _NFTABLES_FAMILY[family])
        return _message(_NFTABLES << 8 | kind, _CREATE | _APPEND, head + attributes)

    chain: _Attributes = {1: _NAME, 3: _NAME, 4: {1: _OUTPUT_HOOK, 2: _NAT_PRIORITY}, 7: "nat"}
    changes = [change(_NEW_TABLE, _packed({1: _NAME})), change(_NEW_CHAIN, _packed(chain))]
    for protocol, prefix, port in matches:
        steps = [
            _meta(_PROTOCOL_KEY) + _compare(bytes([protocol])),
            _payload(_NETWORK_HEADER, _DESTINATION_OFFSET[family], len(prefix)) + _compare(prefix),
            _payload(_TRANSPORT_HEADER, 2, 2) + _compare(port.to_bytes(2)) if port else b"",
            _meta(_PRIORITY_KEY) + _compare(struct.pack("I", exempt_priority), equal=False),
            _expression("immediate", {1: _REGISTER, 2: {1: to_port.to_bytes(2)}}),
            _expression("redir", {1: _REGISTER}),
        ]
        changes.append(change(_NEW_RULE, _packed({1: _NAME, 2: _NAME, 4 | _NESTED: b"".join(steps)})))
    begin, end = (_message(each, 0, struct.pack(">2xH", _NFTABLES)) for each in (_BATCH_BEGIN, _BATCH_END))
    _send(_NETFILTER, b"".join([begin, *changes, end]))


def _meta(key: int) -> bytes:
    return _expression("meta", {1: _REGISTER, 2: key})


def _payload(header: int, offset: int, length: int) -> bytes:
    return _expression("payload", {1: _REGISTER, 2: header, 3: offset, 4: length})


def _compare(value: bytes, *, equal: bool = True) -> bytes:
    return _expression("cmp", {1: _REGISTER, 2: int(not equal), 3: {1: value}})


def _expression(name: str, data: _Attributes) -> bytes:
    return _packed({1: {1: name, 2: data}})


def _packed(attributes: _Attributes) -> bytes:
    packed = b""
    for number, value in attributes.items():
        match value:
            case dict():
                number, value = number | _NESTED, _packed(value)
            case str():
                value = value.encode() + b"\0"
            case int():
                value = value.to_bytes(4, signed=True)
        packed += struct.pack("HH", 4 + len(value), number) + value + bytes(-len(value) % 4)
    return packed


def _message(kind: int, flags: int, body: bytes) -> bytes:
    return struct.pack("IHH8x", 16 + len(body), kind, _REQUEST | flags) + body


def _send(protocol: int, messages: bytes) -> None:
    """The kernel has acted when `send` returns, and answers only with errors."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol) as kernel:
        kernel.send(messages)
        with contextlib.suppress(BlockingIOError):
            number = -struct.unpack_from("i", kernel.recv(4096, socket.MSG_DONTWAIT), 16)[0]
            raise OSError(number, os.strerror(number))

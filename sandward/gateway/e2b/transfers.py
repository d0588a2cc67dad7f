"""/files: downloads and uploads, which pass through a part at a time."""

import posixpath
import zlib
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from sandward.agent.v1 import file_pb2 as pb
from sandward.agent.v1.agent_pb2 import CompleteRequest
from sandward.client.errors import InvalidArgumentError, NotFoundError
from sandward.gateway.e2b.errors import unsupported
from sandward.gateway.e2b.exchange import Exchange
from sandward.gateway.e2b.filesystem import METADATA_PREFIX
from sandward.gateway.e2b.inside import Inside

_CHUNK_BYTES = 2**20
_PROC_SECONDS = 10
_METADATA_HEADER = "x-metadata-"


async def download(exchange: Exchange, inside: Inside, path: str) -> None:
    if path.startswith("/proc/"):
        await _download_from_proc(exchange, inside, path)
        return
    async with inside.calls.stream(
        "ReadFile", pb.ReadFileRequest(chat_id=inside.chat_id, path=path)
    ) as parts:
        part = await parts.next()
        # Never as a page, which could then act for this address.
        saved_as = f"attachment; filename*=UTF-8''{quote(posixpath.basename(path), safe='')}"
        await exchange.start("application/octet-stream", headers={"content-disposition": saved_as})
        while part:
            await exchange.write(part.data)
            part = await parts.next()
    await exchange.write(b"", last=True)


async def _download_from_proc(exchange: Exchange, inside: Inside, path: str) -> None:
    """File calls don't reach it, as they would do so as the sandbox agent."""
    request = CompleteRequest(chat_id=inside.chat_id, command=inside.command("/", argv=["cat", "--", path]))
    request.command.timeout.FromSeconds(_PROC_SECONDS)
    if (done := await inside.calls.ask("Complete", request)).action.result.exit_code or done.missing_bytes:
        said = (
            done.stderr.decode(errors="replace").strip()
            or done.action.result.message
            or f"{path}: is too large"
        )
        raise (NotFoundError if "No such file" in said else InvalidArgumentError)(said)
    await exchange.start("application/octet-stream")
    await exchange.write(done.stdout, last=True)


async def upload(exchange: Exchange, inside: Inside, path: str) -> None:
    """With no `path`, each part of a form names its own."""
    metadata = {
        name.removeprefix(_METADATA_HEADER): value
        for name, value in exchange.headers.items()
        if name.startswith(_METADATA_HEADER)
    }
    media_type, options = parse_options_header(exchange.headers.get("content-type"))
    body, written = _decoded(exchange), []
    if media_type == b"multipart/form-data":
        form = _form(options.get(b"boundary", b""), body)
        async for name in form:
            written.append(path or inside.path(str(name)))
            await write_file(inside, written[-1], _content(form), metadata)
    elif path:
        written.append(path)
        await write_file(inside, path, body, metadata)
    if not written:
        raise InvalidArgumentError("the request has neither a path nor a part with a file")
    described = {"type": "file"} | ({"metadata": metadata} if metadata else {})
    await exchange.json(
        [{"name": posixpath.basename(each), "path": posixpath.normpath(each)} | described for each in written]
    )


async def write_file(
    inside: Inside, path: str, content: AsyncIterator[bytes], metadata: dict[str, str] | None = None
) -> None:
    attributes = {METADATA_PREFIX + name: value for name, value in (metadata or {}).items()}
    first = pb.WriteFileRequest(chat_id=inside.chat_id, path=path, attributes=attributes)
    await inside.change("WriteFile", first, as_requests(pb.WriteFileRequest, content))


async def as_requests(kind: Any, content: AsyncIterator[bytes]) -> AsyncIterator[Any]:
    async for data in content:
        for at in range(0, len(data), _CHUNK_BYTES):
            yield kind(data=data[at : at + _CHUNK_BYTES])
    yield kind(finish=True)


def _decoded(exchange: Exchange) -> AsyncIterator[bytes]:
    encoding = exchange.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise unsupported(f"Content-Encoding {encoding[:100]!r}")
    return _gunzipped(exchange.chunks()) if encoding == "gzip" else exchange.chunks()


async def _gunzipped(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    decoder = zlib.decompressobj(wbits=31)
    try:
        async for chunk in chunks:
            data = decoder.decompress(chunk, _CHUNK_BYTES)
            while data:
                yield data
                data = decoder.decompress(decoder.unconsumed_tail, _CHUNK_BYTES)
            if decoder.unused_data:
                raise zlib.error("it goes on after its end")
        if not decoder.eof:
            raise zlib.error("it is cut short")
    except zlib.error as error:
        raise InvalidArgumentError(f"the body is not one gzip stream: {error}") from None


async def _form(boundary: bytes, chunks: AsyncIterator[bytes]) -> AsyncIterator[str | bytes | None]:
    """For each file: its name, its content in pieces, and None."""
    found: list[str | bytes | None] = []
    head, ended = bytearray(), []

    def on_head(data: bytes, start: int, end: int) -> None:
        head.extend(data[start:end])

    def on_header_end() -> None:
        if head.lower().startswith(b"content-disposition"):
            name = parse_options_header(bytes(head))[1].get(b"filename")
            found.append((name or b"").decode())
        head.clear()

    try:
        parser = MultipartParser(
            boundary,
            {
                "on_header_field": on_head,
                "on_header_value": on_head,
                "on_header_end": on_header_end,
                "on_part_data": lambda data, start, end: found.append(bytes(data[start:end])),
                "on_part_end": lambda: found.append(None),
                "on_end": lambda: ended.append(True),
            },
        )
        is_named = False
        async for chunk in chunks:
            parser.write(chunk)
            for each in found:
                if isinstance(each, str) == is_named or each == "":
                    raise FormParserError("each part must have one filename")
                is_named = each is not None
                yield each
            found.clear()
        if not ended:
            raise FormParserError("it is cut short")
    except (FormParserError, UnicodeDecodeError) as error:
        raise InvalidArgumentError(f"the form can't be read: {error}") from None


async def _content(form: AsyncIterator[str | bytes | None]) -> AsyncIterator[bytes]:
    while isinstance(piece := await anext(form), bytes):
        yield piece

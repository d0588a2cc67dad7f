"""filesystem.Filesystem: describing, listing, making, moving and removing."""

import contextlib
import posixpath
import stat
from collections.abc import AsyncIterator
from typing import Any

from sandward.agent.v1 import file_pb2 as pb
from sandward.client.errors import (
    AlreadyExistsError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
)
from sandward.gateway.e2b.bodies import Body
from sandward.gateway.e2b.exchange import Exchange
from sandward.gateway.e2b.inside import Inside

# Of the attributes that hold a file's metadata.
METADATA_PREFIX = "e2b."
_MAX_ENTRIES = 100_000
_TYPES = {
    pb.FileInfo.TYPE_DIRECTORY: ("FILE_TYPE_DIRECTORY", stat.S_IFDIR),
    pb.FileInfo.TYPE_SYMLINK: ("FILE_TYPE_SYMLINK", stat.S_IFLNK),
}
_FILE = ("FILE_TYPE_FILE", stat.S_IFREG)


class _Path(Body):
    path: str = ""


class _Listing(_Path):
    depth: int = 1


class _Move(Body):
    source: str
    destination: str


async def describe(exchange: Exchange, inside: Inside) -> None:
    await exchange.json({"entry": await entry_at(inside, inside.path(exchange.body(_Path).path))})


async def list_folder(exchange: Exchange, inside: Inside) -> None:
    wanted, entries = exchange.body(_Listing), []
    if (await _info(inside, path := inside.path(wanted.path))).type != pb.FileInfo.TYPE_DIRECTORY:
        raise InvalidArgumentError(f"path is not a directory: {path}")
    async for entry in _walk(inside, path, wanted.depth):
        entries.append(entry)
        if len(entries) > _MAX_ENTRIES:
            raise ResourceExhaustedError(
                f"a listing holds at most {_MAX_ENTRIES} entries; ask for less depth"
            )
    await exchange.json({"entries": entries})


async def make_folder(exchange: Exchange, inside: Inside) -> None:
    path = inside.path(exchange.body(_Path).path)
    with contextlib.suppress(NotFoundError):
        if (await _info(inside, path)).type == pb.FileInfo.TYPE_DIRECTORY:
            raise AlreadyExistsError(f"directory already exists: {path}")
        raise InvalidArgumentError(f"path already exists but it is not a directory: {path}")

    async def finish() -> AsyncIterator[pb.WriteFileRequest]:
        yield pb.WriteFileRequest(finish=True)

    request = pb.WriteFileRequest(chat_id=inside.chat_id, path=path, directory=True)
    await inside.change("WriteFile", request, finish())
    await exchange.json({"entry": await entry_at(inside, path)})


async def move(exchange: Exchange, inside: Inside) -> None:
    wanted = exchange.body(_Move)
    source, destination = inside.path(wanted.source), inside.path(wanted.destination)
    request = pb.MoveFileRequest(
        chat_id=inside.chat_id, source=source, destination=destination, overwrite=True
    )
    await inside.change("MoveFile", request)
    await exchange.json({"entry": await entry_at(inside, destination)})


async def remove(exchange: Exchange, inside: Inside) -> None:
    if not (path := exchange.body(_Path).path):
        raise InvalidArgumentError("path: is required")
    request = pb.DeleteFileRequest(
        chat_id=inside.chat_id, path=inside.path(path), recursive=True, allow_missing=True
    )
    await inside.change("DeleteFile", request)
    await exchange.json({})


async def entry_at(inside: Inside, path: str) -> dict[str, Any]:
    return await _entry(inside, path, await _info(inside, path, no_follow=True))


async def _info(inside: Inside, path: str, *, no_follow: bool = False) -> pb.FileInfo:
    request = pb.GetFileInfoRequest(chat_id=inside.chat_id, path=path, no_follow=no_follow)
    try:
        info: pb.FileInfo = await inside.calls.ask("GetFileInfo", request)
    except FailedPreconditionError as error:
        if error.metadata.get("errno") != "ENOTDIR":
            raise
        raise NotFoundError(str(error)) from None
    return info


async def _walk(inside: Inside, folder: str, depth: int) -> AsyncIterator[dict[str, Any]]:
    request = pb.ListFilesRequest(chat_id=inside.chat_id, path=folder, with_attributes=True)
    for info in await inside.calls.all_of("ListFiles", request, "files"):
        path = posixpath.join(folder, posixpath.basename(info.path))
        yield await _entry(inside, path, info)
        if depth > 1 and info.type == info.TYPE_DIRECTORY:
            with contextlib.suppress(NotFoundError, PermissionDeniedError):
                async for entry in _walk(inside, path, depth - 1):
                    yield entry


async def _entry(inside: Inside, path: str, info: pb.FileInfo) -> dict[str, Any]:
    """It has the path as its caller wrote it. A link has the type and mode of what it leads to."""
    target, link = info, {}
    if info.type == info.TYPE_SYMLINK:
        with contextlib.suppress(NotFoundError, PermissionDeniedError, FailedPreconditionError):
            target = await _info(inside, path)
        link = {"isSymlink": True, "symlinkTarget": info.link_target if target is info else target.path}
    return link | {
        "name": posixpath.basename(posixpath.normpath(path)) or "/",
        "path": posixpath.normpath(path),
        "type": _TYPES.get(target.type, _FILE)[0],
        "size": str(info.size),
        "mode": target.mode,
        "permissions": stat.filemode(_TYPES.get(info.type, _FILE)[1] | (info.mode & 0o777)),
        "owner": inside.settings.user,
        "group": inside.settings.user,
        "modifiedTime": info.modify_time.ToJsonString(),
        "metadata": {
            name.removeprefix(METADATA_PREFIX): value
            for name, value in target.attributes.items()
            if name.startswith(METADATA_PREFIX)
        },
    }

"""Does a build's steps in a sandbox with a writable root, and saves that as an image."""

import codecs
import contextlib
import posixpath
import re
import string
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import IO, Any, Literal

from starlette.concurrency import iterate_in_threadpool

from sandward.agent.v1 import file_pb2
from sandward.agent.v1.agent_pb2 import CompleteRequest, ExecuteRequest
from sandward.client.connection import duration
from sandward.client.descriptions import describe_wait
from sandward.client.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    SandwardError,
)
from sandward.gateway.e2b import labels, lifetimes, templates
from sandward.gateway.e2b.bodies import Body
from sandward.gateway.e2b.calls import Calls
from sandward.gateway.e2b.exchange import repeating
from sandward.gateway.e2b.filesystem import entry_at
from sandward.gateway.e2b.inside import Inside
from sandward.gateway.e2b.starting import start_template
from sandward.gateway.e2b.transfers import as_requests
from sandward.master.v1 import image_pb2
from sandward.master.v1 import sandbox_pb2 as pb
from sandward.wire.image_sources import local_source_in

_BUILDER_SECONDS = 60
_CHUNK_BYTES = 2**20
# It is kept in a temporary file of the gateway's.
_MAX_UPLOAD_BYTES = 2 * 2**30


class _Step(Body):
    type: Literal["COPY", "ENV", "RUN", "USER", "WORKDIR"]
    args: list[str] = []
    files_hash: str = ""
    # Nothing is cached.
    force: bool = False
    force_upload: bool = False


class _Login(Body):
    type: Literal["registry"]
    username: str
    password: str


class Recipe(Body):
    from_image: str = ""
    from_template: str = ""
    from_image_registry: _Login | None = None
    steps: list[_Step] = []
    start_cmd: str = ""
    ready_cmd: str = ""
    force: bool = False


class StepFailed(Exception):
    def __init__(self, step: str, message: str) -> None:
        super().__init__(message)
        # As the SDKs name it: "base", a number from 1, or "finalize".
        self.step = step


def upload_path(files_hash: str) -> str:
    if not re.fullmatch("[0-9a-zA-Z]{1,128}", files_hash):
        raise InvalidArgumentError("filesHash: must be letters and digits")
    return f"/chat/{files_hash}.tar"


class Builder:
    _inside: Inside

    def __init__(self, calls: Calls, desk: Inside, say: Callable[[str], None]) -> None:
        self._calls, self._desk, self._say = calls, desk, say

    async def build(self, recipe: Recipe) -> None:
        step = "base"
        try:
            async with contextlib.AsyncExitStack() as stack:
                await self._begin(recipe, stack)
                for number, each in enumerate(recipe.steps, 1):
                    step = str(number)
                    self._say(f"[{number}/{len(recipe.steps)}] {each.type} {' '.join(each.args)}")
                    await self._do(each)
                step = "finalize"
                await self._finish(recipe)
        except SandwardError as error:
            raise StepFailed(step, str(error)) from None

    async def _begin(self, recipe: Recipe, stack: contextlib.AsyncExitStack) -> None:
        calls, chat_id = self._calls, f"{self._desk.chat_id}-root"
        if recipe.from_template:
            base = await templates.find(calls, recipe.from_template)
            if not base.granted.image or base.chat_id:
                raise FailedPreconditionError(
                    f"template '{recipe.from_template}' is not an image; use from_image"
                )
            image, settings = base.granted.image, base.settings
        else:
            image, settings = await self._pulled(recipe), labels.Settings()
        policy = (await templates.on_image(calls, settings.but(template=image), image)).policy
        policy.filesystem.writable_root = True
        policy.on_expiry = policy.ON_EXPIRY_DELETE
        request = pb.CreateSandboxRequest(chat_id=chat_id, policy=policy, ttl=duration(_BUILDER_SECONDS))
        made = await calls.ask("CreateSandbox", request)
        stack.push_async_callback(lifetimes.remove, calls, made.sandbox)
        renewal = pb.RenewLeaseRequest(chat_id=chat_id, lease_id=made.lease.lease_id)
        await stack.enter_async_context(
            repeating(lambda: calls.ask("RenewLease", renewal), _BUILDER_SECONDS / 4)
        )
        self._inside = Inside(calls.with_token(made.lease.token), made.sandbox, settings)

    async def _pulled(self, recipe: Recipe) -> str:
        if not (name := recipe.from_image) or local_source_in(name):
            raise InvalidArgumentError("fromImage: must be the name of an image, stored or in a registry")
        with contextlib.suppress(NotFoundError):
            await self._calls.ask("GetImage", image_pb2.GetImageRequest(name=name))
            return name
        self._say(f"Pulling {name}")
        request = image_pb2.PullImageRequest(source=name)
        if login := recipe.from_image_registry:
            request.username, request.password = login.username, login.password
        try:
            async with self._calls.stream("PullImage", request) as steps:
                while await steps.next():
                    pass
        except SandwardError as error:
            raise FailedPreconditionError(
                f"there is no stored image {name}, and pulling it failed: {error}"
            ) from None
        return name

    async def _do(self, step: _Step) -> None:
        inside, (first, second, _, mode) = self._inside, [*step.args, "", "", "", ""][:4]
        if not first:
            raise InvalidArgumentError(f"{step.type} needs an argument")
        if step.type == "RUN":
            await self._run(inside.as_user(second).command(env=inside.settings.env, script=first))
        elif step.type == "USER":
            await self._run(inside.as_user(first).command("/", argv=["true"]))
            self._set(user=first)
        elif step.type == "WORKDIR":
            folder = posixpath.normpath(posixpath.join(inside.directory, first))
            await self._run(inside.command("/", argv=["mkdir", "-p", "--", folder]))
            self._set(cwd=folder)
        elif step.type == "ENV":
            await self._set_variables(dict(zip(step.args[::2], step.args[1::2], strict=False)))
        else:
            await self._copy(step.files_hash, first, posixpath.join(inside.directory, second), mode)

    def _set(self, **changes: Any) -> None:
        self._inside = replace(self._inside, settings=self._inside.settings.but(**changes))

    async def _run(self, request: ExecuteRequest) -> None:
        request.lossless, decoder = True, codecs.getincrementaldecoder("utf-8")("replace")
        async with self._inside.calls.stream("Execute", request) as events:
            while not (event := await events.next()).action.HasField("result"):
                is_held = event.action.state == event.action.STATE_PENDING_APPROVAL
                self._say(describe_wait(event.action) if is_held else decoder.decode(event.output.data))
        if (result := event.action.result).exit_code:
            why = result.message or f"exit status {result.exit_code}"
            raise FailedPreconditionError(f"failed to run command '{event.action.summary}': {why}")

    async def _set_variables(self, given: dict[str, str]) -> None:
        """A value may name another variable, as in a Dockerfile."""
        inside = self._inside
        command = inside.command("/", inside.settings.env, argv=["env", "-0"])
        listed = await inside.calls.ask("Complete", CompleteRequest(chat_id=inside.chat_id, command=command))
        known = dict(each.partition("=")[::2] for each in listed.stdout.decode(errors="replace").split("\0"))
        added = {name: string.Template(value).safe_substitute(known) for name, value in given.items()}
        self._set(env=inside.settings.env | added)

    async def _copy(self, files_hash: str, source: str, target: str, mode: str) -> None:
        if not re.fullmatch("[0-7]{0,4}", mode):
            raise InvalidArgumentError(f"COPY: {mode[:100]!r} is not a mode")
        with contextlib.suppress(NotFoundError):
            target += "/" * ((await entry_at(self._inside, target))["type"] == "FILE_TYPE_DIRECTORY")
        with tempfile.TemporaryFile() as upload:
            request = file_pb2.ReadFileRequest(chat_id=self._desk.chat_id, path=upload_path(files_hash))
            async with self._desk.calls.stream("ReadFile", request) as parts:
                while part := await parts.next():
                    if part.info.size > _MAX_UPLOAD_BYTES:
                        raise InvalidArgumentError(
                            f"COPY: its archive holds at most {_MAX_UPLOAD_BYTES} bytes"
                        )
                    upload.write(part.data)
            upload.seek(0)
            archive = iterate_in_threadpool(_placed(upload, source, target, int(mode, 8) if mode else None))
            first = file_pb2.WriteFolderRequest(chat_id=self._inside.chat_id, path="/")
            await self._inside.change("WriteFolder", first, as_requests(file_pb2.WriteFolderRequest, archive))

    async def _finish(self, recipe: Recipe) -> None:
        if recipe.start_cmd or recipe.ready_cmd:
            self._set(start_command=recipe.start_cmd, ready_command=recipe.ready_cmd)
        own, inside = self._desk.settings, self._inside
        settings = inside.settings.but(
            template=own.template,
            build_id=self._desk.sandbox.sandbox_id,
            cpus=own.cpus,
            memory_mb=own.memory_mb,
        )
        await start_template(inside)
        for tag in own.tags:
            self._say(f"Saving {(name := templates.image_name(f'{own.template}:{tag}'))}")
            request = image_pb2.SaveImageRequest(chat_id=inside.chat_id, name=name)
            request.labels.update(settings.as_labels(labels.BUILD))
            await self._calls.ask("SaveImage", request)


def _placed(upload: IO[bytes], source: str, target: str, mode: int | None) -> Iterator[bytes]:
    """The archive, with each name below the root. As in a Dockerfile, a folder gives its contents."""
    parts = posixpath.normpath(source).split("/")
    fixed = next((at for at, each in enumerate(parts) if re.search(r"[*?[{]", each)), len(parts))
    base = "/".join(parts[:fixed]) or "."
    try:
        with tarfile.open(fileobj=upload, mode="r|*") as archive:
            for member in archive:
                content = archive.extractfile(member) if member.isfile() else None
                member = _moved(member, base, target, mode)
                yield member.tobuf(tarfile.PAX_FORMAT) if member.name else b""
                while content and (data := content.read(_CHUNK_BYTES)):
                    yield data
                yield bytes(-member.size % tarfile.BLOCKSIZE)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise InvalidArgumentError(f"COPY: its upload is not a tar archive: {error}") from None
    yield bytes(2 * tarfile.BLOCKSIZE)


def _moved(member: tarfile.TarInfo, base: str, target: str, mode: int | None) -> tarfile.TarInfo:
    def place(name: str) -> str:
        below = posixpath.relpath(f"/{name}", f"/{base}")
        if below == "." and not member.isdir() and target.endswith("/"):
            below = posixpath.basename(name)
        return posixpath.normpath(posixpath.join(target, below)).lstrip("/")

    moved = tarfile.TarInfo(place(member.name))
    moved.type, moved.size = member.type, member.size * member.isfile()
    moved.linkname = place(member.linkname) if member.islnk() else member.linkname
    moved.mode = member.mode if mode is None or member.isdir() else mode
    return moved

"""The routes of a template's build.

A build's requests may each reach another gateway, so its uploads and its log are the files of a small
sandbox, its desk. The desk's id is the build's and the template's.
"""

import asyncio
import contextlib
import json
import logging
import os
import re
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from pydantic import Field

from sandward.agent.v1.file_pb2 import ReadFileRequest
from sandward.client.connection import duration
from sandward.client.errors import (
    AlreadyExistsError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    SandwardError,
)
from sandward.gateway.e2b import labels, lifetimes, templates
from sandward.gateway.e2b.bodies import Body
from sandward.gateway.e2b.building import Builder, Recipe, StepFailed, upload_path
from sandward.gateway.e2b.calls import Calls
from sandward.gateway.e2b.exchange import Exchange, repeating
from sandward.gateway.e2b.inside import Inside
from sandward.gateway.e2b.transfers import write_file
from sandward.master.v1 import sandbox_pb2 as pb
from sandward.policy.v1.policy_pb2 import Filesystem, Policy
from sandward.wire.e2b import ACCESS_REQUEST_ID, url_signature
from sandward.wire.image_sources import reference_in

_STATUS_FILE = "/chat/status.json"
_UPLOAD_SECONDS = 3600
# A build whose gateway has ended is known for a failure this soon. One that is over keeps its log as long.
_DESK_SECONDS = 60
_REPORT_SECONDS = 0.5
_MAX_LINES, _MAX_LINE_CHARACTERS = 2000, 500

logger = logging.getLogger(__name__)


class _Request(Body):
    name: str = ""
    alias: str = ""
    tags: list[str] = []
    cpu_count: int = Field(0, ge=0, le=2**20)
    memory_mb: int = Field(0, ge=0, le=2**30, alias="memoryMB")


class Builds:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    async def aclose(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def start(self, exchange: Exchange, _: str, build_id: str) -> None:
        calls, recipe = exchange.with_key(), exchange.body(Recipe)
        report = _Report(calls, await _desk(calls, build_id))
        if (await report.read())["status"] != "waiting":
            raise AlreadyExistsError(f"build {build_id} has started already")
        await report.write()
        self._running.add(task := asyncio.create_task(_build(calls, report, recipe)))
        task.add_done_callback(self._running.discard)
        await exchange.json(None, 202)


async def request_build(exchange: Exchange) -> None:
    calls, wanted = exchange.with_key(), exchange.body(_Request)
    name, _, tag = (wanted.name or wanted.alias).partition(":")
    tags = list(dict.fromkeys(filter(None, [tag, *wanted.tags]))) or ["default"]
    settings = labels.Settings(template=name, tags=tags, cpus=wanted.cpu_count, memory_mb=wanted.memory_mb)
    for each in tags:
        if not reference_in(image := templates.image_name(f"{name}:{each}")):
            raise InvalidArgumentError(
                f"name: {image[:200]!r} must be lower-case parts between slashes, and a tag"
            )
        with contextlib.suppress(FailedPreconditionError):  # There is no such image yet.
            policy = Policy(image=image, filesystem=Filesystem(writable_root=True))
            await templates.explained(calls, settings, policy)
    request = pb.CreateSandboxRequest(
        chat_id=f"e2b-build-{os.urandom(8).hex()}",
        policy=Policy(on_expiry=Policy.ON_EXPIRY_DELETE),
        labels=settings.as_labels(labels.BUILD),
        ttl=duration(lifetimes.LONGEST_SECONDS),
        timeout=duration(_UPLOAD_SECONDS),
        request_id=ACCESS_REQUEST_ID,
    )
    build_id = (await calls.ask("CreateSandbox", request)).sandbox.sandbox_id
    names = {"names": [name], "aliases": [name], "tags": tags}
    await exchange.json({"templateID": build_id, "buildID": build_id, "public": False} | names, 202)


async def upload_link(exchange: Exchange, build_id: str, files_hash: str) -> None:
    desk, path = await _desk(exchange.with_key(), build_id), upload_path(files_hash)
    expiration = str(int(time.time()) + _UPLOAD_SECONDS)
    signature = url_signature(path, "write", "", desk.calls.token, expiration)
    query = urlencode({"path": path, "signature": signature, "signature_expiration": expiration})
    scheme = exchange.headers.get("x-forwarded-proto") or exchange.request.url.scheme
    await exchange.json(
        {"present": False, "url": f"{scheme}://{exchange.request.url.netloc}/files?{query}"}, 201
    )


async def status(exchange: Exchange, _: str, build_id: str) -> None:
    calls = exchange.with_key()
    if labels.is_live(await labels.look_up(calls, build_id, labels.BUILD, live=False)):
        found = await _Report(calls, await _desk(calls, build_id)).read()
    elif await templates.image_of(calls, build_id):
        found = {"status": "ready"}
    else:
        found = {
            "status": "error",
            "reason": {"message": "the build failed or was cut short, and its log is gone"},
        }
    entries = found.get("logEntries", [])[exchange.number("logsOffset", 0) :]
    logs = {"logEntries": entries, "logs": [each["message"] for each in entries]}
    await exchange.json(found | logs | {"templateID": build_id, "buildID": build_id})


class _Report:
    def __init__(self, calls: Calls, desk: Inside) -> None:
        self.desk, self._calls = desk, calls
        self.state: dict[str, Any] = {"status": "building", "logEntries": []}
        self._written, self._renewed = b"", 0.0

    def say(self, text: str) -> None:
        entries = self.state["logEntries"]
        for line in filter(None, re.split(r"[\r\n]", text)):
            if len(entries) <= _MAX_LINES:
                message = (
                    line[:_MAX_LINE_CHARACTERS] if len(entries) < _MAX_LINES else "[the rest is left out]"
                )
                entries.append(
                    {"timestamp": datetime.now(UTC).isoformat(), "level": "info", "message": message}
                )

    async def read(self) -> dict[str, Any]:
        content = b""
        with contextlib.suppress(NotFoundError):
            request = ReadFileRequest(chat_id=self.desk.chat_id, path=_STATUS_FILE)
            async with self.desk.calls.stream("ReadFile", request) as parts:
                while part := await parts.next():
                    content += part.data
        return dict(json.loads(content)) if content else {"status": "waiting"}

    async def write(self) -> None:
        async def content() -> AsyncIterator[bytes]:
            yield text

        if (text := json.dumps(self.state).encode()) != self._written:
            await write_file(self.desk, _STATUS_FILE, content())
            self._written = text
        if time.monotonic() - self._renewed > _DESK_SECONDS / 4:
            await lifetimes.set_timeout(self._calls, self.desk.chat_id, _DESK_SECONDS)
            self._renewed = time.monotonic()


async def _desk(calls: Calls, build_id: str) -> Inside:
    sandbox = await labels.look_up(calls, build_id, labels.BUILD)
    return Inside.of(calls, sandbox, (await lifetimes.access_lease(calls, sandbox.chat_id)).token)


async def _build(calls: Calls, report: _Report, recipe: Recipe) -> None:
    ending: dict[str, Any] = {"status": "ready"}
    try:
        async with repeating(report.write, _REPORT_SECONDS):
            await Builder(calls, report.desk, report.say).build(recipe)
    except StepFailed as failure:
        ending = {"status": "error", "reason": {"message": str(failure), "step": failure.step}}
    except Exception:
        logger.exception("a template's build failed")
        ending = {"status": "error", "reason": {"message": "internal error in the gateway"}}
    with contextlib.suppress(SandwardError):
        report.state |= ending
        await report.write()
        await lifetimes.set_timeout(calls, report.desk.chat_id, 2 * _DESK_SECONDS)
        await asyncio.sleep(_DESK_SECONDS)
        await lifetimes.remove(calls, report.desk.sandbox)

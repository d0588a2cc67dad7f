"""A snapshot is a fork whose sandbox has ended: a chat with files, a policy, and a named checkpoint."""

import contextlib
import os

from sandward.client.errors import InvalidArgumentError, NotFoundError
from sandward.gateway.e2b import labels
from sandward.gateway.e2b.bodies import Body
from sandward.gateway.e2b.calls import Calls
from sandward.gateway.e2b.errors import unsupported
from sandward.gateway.e2b.exchange import Exchange
from sandward.gateway.e2b.lifetimes import remove
from sandward.gateway.e2b.pages import send_page
from sandward.master.v1 import checkpoint_pb2
from sandward.master.v1 import sandbox_pb2 as pb
from sandward.wire.e2b import DEFAULT_TEMPLATES

# Its name keeps the chat's files from expiring.
CHECKPOINT = "snapshot"
_NAME, _SOURCE = f"{labels.KIND}.name", f"{labels.KIND}.source"


class _Request(Body):
    name: str = ""
    memory: bool = False


async def create(exchange: Exchange, sandbox_id: str) -> None:
    calls, wanted = exchange.with_key(), exchange.body(_Request)
    if wanted.memory:
        raise unsupported("a snapshot with memory")
    source, chat_id = await labels.look_up(calls, sandbox_id), f"e2b-snapshot-{os.urandom(8).hex()}"
    if (name := _plain(wanted.name) or chat_id) in DEFAULT_TEMPLATES:
        raise InvalidArgumentError(f"name: {name} is that of a default template")
    older = await named(calls, name) if wanted.name else []
    own = labels.Settings.of(source.labels).as_labels(labels.SNAPSHOT) | {_NAME: name, _SOURCE: sandbox_id}
    request = pb.ForkSandboxRequest(chat_id=source.chat_id, new_chat_id=chat_id, labels=own)
    request.on_expiry = source.policy.ON_EXPIRY_DELETE
    made = (await calls.ask("ForkSandbox", request)).sandbox
    try:
        await calls.ask(
            "CreateCheckpoint", checkpoint_pb2.CreateCheckpointRequest(chat_id=chat_id, name=CHECKPOINT)
        )
    except Exception:
        await remove(calls, made)
        raise
    await calls.ask("DeleteSandbox", pb.DeleteSandboxRequest(chat_id=chat_id))
    await delete(calls, older)
    await exchange.json(_described(made), 201)


async def list_snapshots(exchange: Exchange) -> None:
    given = {_NAME: _plain(exchange.query.get("name", "")), _SOURCE: exchange.query.get("sandboxID", "")}
    found = await _kept(exchange.with_key(), {name: value for name, value in given.items() if value})
    await send_page(exchange, found, _described)


async def named(calls: Calls, name: str) -> list[pb.Sandbox]:
    """The newest first. There are two if a gateway ended while it replaced one."""
    return await _kept(calls, {_NAME: _plain(name)})


async def delete(calls: Calls, found: list[pb.Sandbox]) -> bool:
    for each in found:
        await remove(calls, each)
    return bool(found)


async def _kept(calls: Calls, having: dict[str, str]) -> list[pb.Sandbox]:
    pairs = [f"{name}={value}" for name, value in {labels.KIND: labels.SNAPSHOT, **having}.items()]
    found = []
    for each in await calls.all_of(
        "ListSandboxes", pb.ListSandboxesRequest(show_ended=True, labels=pairs), "sandboxes"
    ):
        with contextlib.suppress(NotFoundError):  # It was deleted.
            request = checkpoint_pb2.ListCheckpointsRequest(chat_id=each.chat_id)
            if any(
                kept.name == CHECKPOINT
                for kept in await calls.all_of("ListCheckpoints", request, "checkpoints")
            ):
                found.append(each)
    return sorted(found, key=lambda each: -each.create_time.ToNanoseconds())


def _plain(name: str) -> str:
    return name.removesuffix(":default")


def _described(snapshot: pb.Sandbox) -> dict[str, object]:
    name = snapshot.labels[_NAME]
    tagged = name if ":" in name else f"{name}:default"
    return {"snapshotID": tagged, "names": [tagged] * (name != snapshot.chat_id)}

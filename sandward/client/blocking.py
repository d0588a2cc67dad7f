"""The blocking classes. Each runs its async twin on a transport that never suspends."""

import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from sandward.agent.v1.action_pb2 import Action
from sandward.client.client import AsyncClient
from sandward.client.files import AsyncFiles
from sandward.client.interpreter import AsyncExecution, AsyncInterpreter
from sandward.client.process import AsyncProcess
from sandward.client.sandbox import AsyncSandbox
from sandward.client.transport import BlockingTransport, complete
from sandward.client.watches import AsyncWatch
from sandward.master.v1 import sandbox_pb2

P = ParamSpec("P")
A = TypeVar("A")
A_co = TypeVar("A_co", covariant=True)
T = TypeVar("T")
W = TypeVar("W")


class _Blocking(Generic[A_co]):
    def __init__(self, twin: A_co) -> None:
        self._twin = twin


def _wrapping(
    wrap: Callable[[T], W], method: Callable[Concatenate[A, P], Awaitable[T]]
) -> Callable[Concatenate[_Blocking[A], P], W]:
    @functools.wraps(method)
    def call(self: _Blocking[A], /, *args: P.args, **kwargs: P.kwargs) -> W:
        return wrap(complete(method(self._twin, *args, **kwargs)))

    return call


def _calling(method: Callable[Concatenate[A, P], Awaitable[T]]) -> Callable[Concatenate[_Blocking[A], P], T]:
    return _wrapping(lambda value: value, method)


def _iterating(
    method: Callable[Concatenate[A, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[_Blocking[A], P], Generator[T, None, None]]:
    @functools.wraps(method)
    def iterate(self: _Blocking[A], /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        items = method(self._twin, *args, **kwargs)
        try:
            while True:
                yield complete(anext(items))
        except StopAsyncIteration:
            return
        finally:
            complete(items.aclose())

    return iterate


class Process(_Blocking[AsyncProcess]):
    __doc__ = AsyncProcess.__doc__

    @property
    def action(self) -> Action:
        return self._twin.action

    events = _iterating(AsyncProcess.events)
    output = _iterating(AsyncProcess.output)
    text = _iterating(AsyncProcess.text)
    next_state = _calling(AsyncProcess.next_state)
    wait = _calling(AsyncProcess.wait)
    write = _calling(AsyncProcess.write)
    resize = _calling(AsyncProcess.resize)
    signal = _calling(AsyncProcess.signal)
    kill = _calling(AsyncProcess.kill)
    detach = _calling(AsyncProcess.detach)


class Execution(_Blocking[AsyncExecution]):
    __doc__ = AsyncExecution.__doc__

    @property
    def action(self) -> Action:
        return self._twin.action

    events = _iterating(AsyncExecution.events)
    wait = _calling(AsyncExecution.wait)
    interrupt = _calling(AsyncExecution.interrupt)
    cancel = _calling(AsyncExecution.cancel)
    detach = _calling(AsyncExecution.detach)


class Interpreter(_Blocking[AsyncInterpreter]):
    __doc__ = AsyncInterpreter.__doc__

    run = _calling(AsyncInterpreter.run)
    start = _wrapping(Execution, AsyncInterpreter.start)
    attach = _wrapping(Execution, AsyncInterpreter.attach)
    create_context = _calling(AsyncInterpreter.create_context)
    list_contexts = _calling(AsyncInterpreter.list_contexts)
    restart_context = _calling(AsyncInterpreter.restart_context)
    delete_context = _calling(AsyncInterpreter.delete_context)


class Watch(_Blocking[AsyncWatch]):
    __doc__ = AsyncWatch.__doc__

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        complete(self._twin.__aexit__())

    read = _calling(AsyncWatch.read)
    close = _calling(AsyncWatch.close)


class Files(_Blocking[AsyncFiles]):
    @functools.wraps(AsyncFiles.within)
    def within(self, seconds: float) -> "Files":
        return Files(self._twin.within(seconds))

    watch = _wrapping(Watch, AsyncFiles.watch)
    lstat = _calling(AsyncFiles.lstat)
    read = _calling(AsyncFiles.read)
    stream = _iterating(AsyncFiles.stream)
    write = _calling(AsyncFiles.write)
    make_folder = _calling(AsyncFiles.make_folder)
    make_link = _calling(AsyncFiles.make_link)
    edit = _calling(AsyncFiles.edit)
    move = _calling(AsyncFiles.move)
    delete = _calling(AsyncFiles.delete)
    stat = _calling(AsyncFiles.stat)
    list_folder = _calling(AsyncFiles.list_folder)
    upload = _calling(AsyncFiles.upload)
    download = _calling(AsyncFiles.download)


class Sandbox(_Blocking[AsyncSandbox]):
    __doc__ = AsyncSandbox.__doc__

    def __enter__(self) -> Self:
        complete(self._twin.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def info(self) -> sandbox_pb2.Sandbox:
        return self._twin.info

    @property
    def lease(self) -> sandbox_pb2.Lease:
        return self._twin.lease

    @property
    def reused(self) -> bool:
        return self._twin.reused

    @property
    def files(self) -> Files:
        return Files(self._twin.files)

    @property
    def interpreter(self) -> Interpreter:
        return Interpreter(self._twin.interpreter)

    close = _calling(AsyncSandbox.close)
    renew = _calling(AsyncSandbox.renew)
    ping = _calling(AsyncSandbox.ping)
    execute = _wrapping(Process, AsyncSandbox.execute)
    complete = _calling(AsyncSandbox.complete)
    usage = _calling(AsyncSandbox.usage)
    attach = _wrapping(Process, AsyncSandbox.attach)
    run = _calling(AsyncSandbox.run)
    resume = _calling(AsyncSandbox.resume)
    list_tools = _calling(AsyncSandbox.list_tools)
    forward = _calling(AsyncSandbox.forward)
    list_actions = _calling(AsyncSandbox.list_actions)


def sandbox_at(address: str, lease_token: str, tls: sandbox_pb2.AgentTls | None = None) -> Sandbox:
    """A sandbox that no master knows."""
    info, lease = sandbox_pb2.Sandbox(address=address, tls=tls), sandbox_pb2.Lease(token=lease_token)
    return Sandbox(AsyncSandbox(BlockingTransport(), info, lease))


class _NeverSuspendingClient(AsyncClient):
    _transport = BlockingTransport()


class Client(_Blocking[AsyncClient]):
    __doc__ = AsyncClient.__doc__

    def __init__(
        self,
        address: str | None = None,
        token: str | None = None,
        *,
        ca_file: str | Path | None = None,
        reconnect_timeout: float | None = None,
    ) -> None:
        super().__init__(
            _NeverSuspendingClient(address, token, ca_file=ca_file, reconnect_timeout=reconnect_timeout)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    close = _calling(AsyncClient.close)
    create = _wrapping(Sandbox, AsyncClient.create)
    connect = _wrapping(Sandbox, AsyncClient.connect)
    look_into = _wrapping(Sandbox, AsyncClient.look_into)
    fork = _wrapping(Sandbox, AsyncClient.fork)
    get = _calling(AsyncClient.get)
    look_up = _calling(AsyncClient.look_up)
    set_timeout = _calling(AsyncClient.set_timeout)
    watch_sandboxes = _iterating(AsyncClient.watch_sandboxes)
    list_sandboxes = _calling(AsyncClient.list_sandboxes)
    start = _calling(AsyncClient.start)
    stop = _calling(AsyncClient.stop)
    pause = _calling(AsyncClient.pause)
    resume = _calling(AsyncClient.resume)
    delete = _calling(AsyncClient.delete)
    list_leases = _calling(AsyncClient.list_leases)
    revoke_lease = _calling(AsyncClient.revoke_lease)
    reconcile = _calling(AsyncClient.reconcile)
    list_chats = _calling(AsyncClient.list_chats)
    get_chat = _calling(AsyncClient.get_chat)
    update_chat = _calling(AsyncClient.update_chat)
    reset_chat = _calling(AsyncClient.reset_chat)
    erase_chat = _calling(AsyncClient.erase_chat)
    list_erasures = _calling(AsyncClient.list_erasures)
    list_workspaces = _calling(AsyncClient.list_workspaces)
    delete_workspace = _calling(AsyncClient.delete_workspace)
    list_changes = _calling(AsyncClient.list_changes)
    export_patch = _iterating(AsyncClient.export_patch)
    apply_changes = _calling(AsyncClient.apply_changes)
    discard_changes = _calling(AsyncClient.discard_changes)
    checkpoint = _calling(AsyncClient.checkpoint)
    list_checkpoints = _calling(AsyncClient.list_checkpoints)
    diff_checkpoints = _calling(AsyncClient.diff_checkpoints)
    delete_checkpoint = _calling(AsyncClient.delete_checkpoint)
    undo = _calling(AsyncClient.undo)
    create_artifact = _calling(AsyncClient.create_artifact)
    get_artifact = _calling(AsyncClient.get_artifact)
    list_artifacts = _calling(AsyncClient.list_artifacts)
    read_artifact = _iterating(AsyncClient.read_artifact)
    delete_artifact = _calling(AsyncClient.delete_artifact)
    link_artifact = _calling(AsyncClient.link_artifact)
    pull_image = _calling(AsyncClient.pull_image)
    get_image = _calling(AsyncClient.get_image)
    list_images = _calling(AsyncClient.list_images)
    save_image = _calling(AsyncClient.save_image)
    delete_image = _calling(AsyncClient.delete_image)
    export_image = _iterating(AsyncClient.export_image)
    list_backends = _calling(AsyncClient.list_backends)
    explain_policy = _calling(AsyncClient.explain_policy)
    get_ticket = _calling(AsyncClient.get_ticket)
    list_tickets = _calling(AsyncClient.list_tickets)
    watch_tickets = _iterating(AsyncClient.watch_tickets)
    wait_for_ticket = _calling(AsyncClient.wait_for_ticket)
    approve = _calling(AsyncClient.approve)
    reject = _calling(AsyncClient.reject)
    annotate_ticket = _calling(AsyncClient.annotate_ticket)
    audit_records = _iterating(AsyncClient.audit_records)
    submit_task = _calling(AsyncClient.submit_task)
    get_task = _calling(AsyncClient.get_task)
    list_tasks = _calling(AsyncClient.list_tasks)
    watch_tasks = _iterating(AsyncClient.watch_tasks)
    wait_for_task = _calling(AsyncClient.wait_for_task)
    add_follow_up = _calling(AsyncClient.add_follow_up)
    reply_to_task = _calling(AsyncClient.reply_to_task)
    hand_back_task = _calling(AsyncClient.hand_back_task)
    upload_task_file = _calling(AsyncClient.upload_task_file)
    read_task_file = _iterating(AsyncClient.read_task_file)
    release_task = _calling(AsyncClient.release_task)
    delete_task = _calling(AsyncClient.delete_task)
    claim_task = _calling(AsyncClient.claim_task)
    resolve_task = _calling(AsyncClient.resolve_task)
    fail_task = _calling(AsyncClient.fail_task)
    cancel_task = _calling(AsyncClient.cancel_task)
    recover_task = _calling(AsyncClient.recover_task)
    create_key = _calling(AsyncClient.create_key)
    list_keys = _calling(AsyncClient.list_keys)
    create_sign_in_code = _calling(AsyncClient.create_sign_in_code)
    revoke_key = _calling(AsyncClient.revoke_key)

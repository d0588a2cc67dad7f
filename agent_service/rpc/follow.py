"""Follows one action for one caller: as a stream, or to its end."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Sequence

from agent_service.actions.action import Action, State
from sandward.agent.v1 import action_pb2
from sandward.agent.v1.agent_pb2 import ActionEvent, Completion, Output
from sandward.wire import fields
from sandward.wire.errors import Reason, Refusal
from sandward.wire.serving import Context, write_first

_COMPLETION_BYTES = 3 * 2**20


def position(cursor: str) -> tuple[str, int, int]:
    """The action, the offset and the number of displays and errors that an event's cursor stands for."""
    action_id, _, rest = cursor.partition(".")
    offset, has_more, shown = rest.partition(".")
    return (
        action_id,
        fields.whole_number("cursor", offset),
        fields.whole_number("cursor", shown) if has_more else 0,
    )


async def require_performed(action: Action) -> None:
    """Returns at its end, if the gate let it run."""
    await action.until(lambda: action.ended or action.state == State.STATE_PENDING_APPROVAL)
    record = action.record
    if not action.ended:
        problem = f"it {record.verdict.finding.reason}, and waits for approval of ticket {record.ticket_id}"
        raise Refusal(Reason.APPROVAL_PENDING, problem, action_id=action.id, ticket_id=record.ticket_id)
    if action.state != State.STATE_FINISHED:
        raise Refusal(Reason.ACTION_REFUSED, record.result.message)


async def completion(action: Action) -> Completion:
    log, kept, missing = (
        action.output,
        {Output.STREAM_STDOUT: bytearray(), Output.STREAM_STDERR: bytearray()},
        0,
    )
    with log.reader(0, lossless=True) as reader:
        while not action.ended or reader.offset < log.end:
            await action.until(lambda: action.ended or reader.offset < log.end)
            if reader.offset < log.end:
                event = log.read(reader, log.end)
                data = event.output.data[: _COMPLETION_BYTES - sum(map(len, kept.values()))]
                kept[event.output.stream or Output.STREAM_STDOUT] += data
                missing += event.gap.size + len(event.output.data) - len(data)
    stdout, stderr = map(bytes, kept.values())
    return Completion(action=action.message(), stdout=stdout, stderr=stderr, missing_bytes=missing)


async def follow(
    action: Action,
    offset: int,
    context: Context,
    *,
    shown: int = 0,
    snapshot: bool = False,
    lossless: bool = False,
) -> None:
    log = action.output
    log.check_offset("offset", offset)
    snapshot_end = log.end
    shown = max(shown, sum(before < offset for before, _ in action.shown))
    with log.reader(offset, lossless=lossless) as reader:

        def cursor() -> str:
            return f"{action.id}.{reader.offset}" + (f".{shown}" if shown else "")

        def is_behind() -> bool:
            return reader.offset < log.end or shown < len(action.shown)

        async def send_state(
            write: Callable[[ActionEvent], Awaitable[None]] = context.write,
        ) -> action_pb2.Action:
            message = action.message()
            if is_behind():
                # The result comes only after the last byte, so that whoever has it has them all.
                message.ClearField("result")
            await write(ActionEvent(action=message, cursor=cursor()))
            return message

        def has_news() -> bool:
            return is_behind() or action.state != reported.state or action.ended

        await asyncio.sleep(0)  # Lets a new action begin, which saves a message.
        reported = await send_state(functools.partial(write_first, context))
        while not reported.HasField("result"):
            if not snapshot:
                await action.until(has_news)
            end = snapshot_end if snapshot else log.end
            before, waiting = action.shown[shown] if shown < len(action.shown) else (end, None)
            # A reader hears that a command has started before it gets any of its output.
            if waiting and before <= reader.offset and reported.HasField("start_time"):
                shown += 1
                event = ActionEvent(cursor=cursor())
                event.MergeFrom(waiting)
                await context.write(event)
            elif reader.offset < end and reported.HasField("start_time"):
                event, parts = log.read_in_parts(reader, min(end, before))
                event.cursor = cursor()
                await context.write(_encoded(event, parts) if parts else event)
            elif snapshot and not (action.ended and reader.offset == log.end):
                return
            else:
                reported = await send_state()


def _encoded(event: ActionEvent, data: Sequence[bytes | bytearray]) -> bytes:
    """The event with its output's data, copied once. Protobuf would copy it four times."""
    size = sum(map(len, data))
    output = event.output.SerializeToString() + _field_head(Output.DATA_FIELD_NUMBER, size)
    head = ActionEvent(cursor=event.cursor).SerializeToString()
    return b"".join((head, _field_head(ActionEvent.OUTPUT_FIELD_NUMBER, len(output) + size), output, *data))


def _field_head(number: int, size: int) -> bytes:
    """What precedes that many bytes of a field, in protobuf's encoding. The number must be below 16."""
    head = bytearray([number << 3 | 2])
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size])

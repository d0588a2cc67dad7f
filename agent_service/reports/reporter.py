"""Reports one step of an action: whole if it is small, else its last lines and what was left out."""

import re
import time

from agent_service.actions.action import Action, State
from agent_service.reports.cleaning import clean, quote, unfinished_length
from sandward.agent.v1 import action_pb2
from sandward.agent.v1.agent_pb2 import Report, Span
from sandward.wire.boot import AgentSettings
from sandward.wire.errors import field_refusal

# How far back the last lines are looked for. Progress bars make few lines of many bytes.
_TAIL_WINDOW_BYTES = 2**20
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


def parse_cursor(cursor: str) -> tuple[int, int]:
    if not (match := re.fullmatch("([0-9]{1,18}):([0-9]{1,18})", cursor)):
        raise field_refusal("cursor", "is not that of a report")
    return int(match[1]), int(match[2])


class Reporter:
    def __init__(self, settings: AgentSettings) -> None:
        self._whole_bytes = settings.report_bytes
        self._tail_lines = settings.report_lines

    def step(self, action: Action, since: tuple[int, int]) -> Report:
        """What has come since an offset, before which there were so many newlines."""
        log, (start, newlines) = action.output, since
        log.check_offset("cursor", start)
        window = log.retained(max(start, log.end - _TAIL_WINDOW_BYTES), log.end)
        withheld = 0 if action.ended else unfinished_length(window)
        end, window = log.end - withheld, window[: len(window) - withheld]
        action.reported = max(action.reported, (end, log.newlines))

        whole = end - start <= self._whole_bytes and len(window) == end - start
        shown = window if whole else self._tail(action, window, starts_a_line=len(window) == end - start)
        lines = max(0, log.newlines - newlines) + _ends_mid_line(window)
        report = Report(output=_text(action, shown), step=Span(offset=start, size=end - start, lines=lines))
        report.cursor = f"{end}:{log.newlines}"
        header = ""
        if len(shown) < end - start:
            report.omitted.CopyFrom(
                Span(offset=start, size=end - start - len(shown), lines=lines - _lines(shown))
            )
            header = (
                f"[output reduced to its last {_count(_lines(shown), 'line')}; left out: "
                f"{_count(report.omitted.lines, 'line')}, {report.omitted.size} bytes, "
                f"from offset {start} to {end - len(shown)}"
                + (f"; only what is past offset {log.start} is still retained]" if log.start > start else "]")
            )
        return _finish(report, action, header)

    def excerpt(self, action: Action, offset: int) -> Report:
        """One report's worth of earlier output."""
        log = action.output
        log.check_offset("offset", offset)
        start = max(offset, log.start)
        shown = log.retained(start, start + self._whole_bytes)
        if start + len(shown) < log.end:
            shown = shown[: shown.rfind(b"\n") + 1 or len(shown) - unfinished_length(shown) or None]
        report = Report(
            output=_text(action, shown), step=Span(offset=start, size=len(shown), lines=_lines(shown))
        )
        report.cursor = "{}:{}".format(*action.reported)
        lost = f"; what is before offset {start} is no longer retained" if start > offset else ""
        return _finish(
            report, action, f"[output from offset {start} to {start + len(shown)} of {log.end}{lost}]"
        )

    def _tail(self, action: Action, window: bytes, *, starts_a_line: bool) -> bytes:
        room, start = self._whole_bytes // 2, len(window)
        for _ in range(self._tail_lines):
            line_start = window.rfind(b"\n", 0, max(start - 1, 0)) + 1
            if not start or (line_start == 0 and not starts_a_line and start < len(window)):
                break
            room -= len(_text(action, window[line_start:start]).encode())
            if room < 0:
                break
            start = line_start
        if start == len(window):  # Its last line alone is too long.
            return window[-(self._whole_bytes // 2) :].lstrip(_CONTINUATION_BYTES)
        return window[start:]


def _text(action: Action, output: bytes) -> str:
    return quote(output) if action.work.quotes_files else clean(output)


def _ends_mid_line(data: bytes) -> bool:
    return data[-1:] not in (b"", b"\n")


def _lines(data: bytes) -> int:
    return data.count(b"\n") + _ends_mid_line(data)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _finish(report: Report, action: Action, header: str) -> Report:
    message = action.message()
    report.action.CopyFrom(message)
    if message.HasField("start_time"):
        end = message.end_time.ToNanoseconds() or time.time_ns()
        report.duration.FromNanoseconds(max(0, end - message.start_time.ToNanoseconds()))
    statistics = (
        f"[{_status(message)}; {report.duration.ToMilliseconds() / 1000:.2f} s; "
        f"{_count(report.step.size, 'byte')}, {_count(report.step.lines, 'line')}; action {action.id}]"
    )
    body = report.output + "\n" * (report.output[-1:] not in ("", "\n"))
    report.text = (header and header + "\n") + body + statistics
    return report


def _status(action: action_pb2.Action) -> str:
    if action.HasField("result"):
        explanation = clean(action.result.message[:1000].encode())
        return ": ".join(filter(None, (f"exit code {action.result.exit_code}", explanation)))
    if action.state == State.STATE_PENDING_APPROVAL:
        reason = clean(action.verdict.finding.reason.encode())
        return f"not started: it {reason}, so it waits for a person to approve ticket {action.ticket_id}"
    return "still running" if action.state == State.STATE_EXECUTING else "waiting for its turn"

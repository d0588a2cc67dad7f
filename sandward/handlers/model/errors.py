"""Tells what a provider's error means. Few of them give a code, so this also knows their wordings."""

import enum
import re

_TOO_LONG = re.compile(
    r"context[ _-]?(length|size|window|overflow)|maximum (prompt length|model length|number of tokens)"
    r"|(prompt|input|request|messages?|conversation) (is |are |was )?too (long|large)|string_above_max_length"
    r"|request_too_large|reduce the length|too many (input )?tokens|token (count|limit).{0,40}exceed"
    r"|exceed.{0,40}token limit|tokens exceed|range of input length|`inputs` (tokens|must have less)",
    re.IGNORECASE,
)
# Not "exceeded your current quota": Gemini says that of a limit for one minute too.
_SPENT = re.compile(
    r"insufficient[ _](quota|balance|credits?|funds)|exceeded_current_quota|billing_(hard_limit|not_active)"
    r"|credit[ _]balance|(spend|usage)_limit_exceeded|spending limit|budget_exceeded"
    r"|RequestsPerDay|free-models-per-day",
    re.IGNORECASE,
)
_MALFORMED_CALL = re.compile(
    r"tool_use_failed|malformed_function_call|(parse|parsing) tool call", re.IGNORECASE
)


class Cause(enum.StrEnum):
    """Also a failed call's `error.type`."""

    TOO_LONG = "context_length_exceeded"
    QUOTA_SPENT = "insufficient_quota"
    RATE_LIMITED = "rate_limit_exceeded"
    # Some servers parse the model's calls themselves, and pass on none that they can't.
    MALFORMED_CALL = "malformed_tool_call"
    UNAUTHORIZED = "unauthorized"
    REFUSED = "refused"
    SERVER_FAILED = "server_error"
    NO_COMPLETION = "invalid_response"


class ProviderError(Exception):
    def __init__(self, cause: Cause, text: str, status: int = 0, retry_after: float | None = None) -> None:
        super().__init__(text)
        self.cause, self.status, self.retry_after = cause, status, retry_after


def cause_of(status: int, text: str) -> Cause:
    if status == 402 or _SPENT.search(text):
        return Cause.QUOTA_SPENT
    if status in (401, 403):
        return Cause.UNAUTHORIZED
    if status == 429:
        # A request that is larger than a whole minute's tokens will never pass.
        return Cause.TOO_LONG if "request too large" in text.lower() else Cause.RATE_LIMITED
    if _MALFORMED_CALL.search(text):
        return Cause.MALFORMED_CALL
    if status == 413 or _TOO_LONG.search(text):
        return Cause.TOO_LONG
    return Cause.REFUSED if 400 <= status < 500 and status != 408 else Cause.SERVER_FAILED

"""The stable reasons that errors carry, and the status code of each."""

# ruff: noqa: PIE796 - `Reason.__new__` gives each member a value of its own.

import errno
from enum import Enum, unique

ERROR_DOMAIN = "sandward"


@unique
class Reason(Enum):
    def __new__(cls, code: str) -> "Reason":
        member = object.__new__(cls)
        member._value_ = len(cls.__members__)
        return member

    def __init__(self, code: str) -> None:
        self.code = code

    INVALID_FIELD = "INVALID_ARGUMENT"
    INVALID_POLICY = "INVALID_ARGUMENT"
    INVALID_HOST_PATH = "INVALID_ARGUMENT"
    INVALID_TOOL_ARGUMENTS = "INVALID_ARGUMENT"
    UPLOAD_INCOMPLETE = "INVALID_ARGUMENT"
    BODY_TOO_LARGE = "INVALID_ARGUMENT"
    OFFSET_PAST_END = "OUT_OF_RANGE"
    CURSOR_PAST_HEAD = "OUT_OF_RANGE"

    TOKEN_MISSING = "UNAUTHENTICATED"
    TOKEN_INVALID = "UNAUTHENTICATED"
    TOKEN_EXPIRED = "UNAUTHENTICATED"
    TOKEN_REVOKED = "UNAUTHENTICATED"

    OTHER_SANDBOX = "PERMISSION_DENIED"
    OTHER_TENANT = "PERMISSION_DENIED"
    ROLE_MISSING = "PERMISSION_DENIED"
    SCOPE_MISSING = "PERMISSION_DENIED"
    POLICY_TOO_WIDE = "PERMISSION_DENIED"
    DECISION_INVALID = "PERMISSION_DENIED"
    ACTION_REFUSED = "PERMISSION_DENIED"
    PATH_FORBIDDEN = "PERMISSION_DENIED"

    SANDBOX_NOT_FOUND = "NOT_FOUND"
    LEASE_NOT_FOUND = "NOT_FOUND"
    KEY_NOT_FOUND = "NOT_FOUND"
    ACTION_NOT_FOUND = "NOT_FOUND"
    TICKET_NOT_FOUND = "NOT_FOUND"
    TASK_NOT_FOUND = "NOT_FOUND"
    WORKSPACE_NOT_FOUND = "NOT_FOUND"
    TOOL_NOT_FOUND = "NOT_FOUND"
    FILE_NOT_FOUND = "NOT_FOUND"
    CHANGES_NOT_FOUND = "NOT_FOUND"
    ROUTE_NOT_FOUND = "NOT_FOUND"

    SANDBOX_CONFLICT = "ALREADY_EXISTS"
    KEY_EXISTS = "ALREADY_EXISTS"
    FILE_EXISTS = "ALREADY_EXISTS"
    REQUEST_ID_REUSED = "ALREADY_EXISTS"

    POLICY_UNENFORCEABLE = "FAILED_PRECONDITION"
    WRONG_STATE = "FAILED_PRECONDITION"
    LEASE_ENDED = "FAILED_PRECONDITION"
    LAUNCH_FAILED = "FAILED_PRECONDITION"
    PROTOCOL_MISMATCH = "FAILED_PRECONDITION"
    AGENT_OUTDATED = "FAILED_PRECONDITION"
    TICKET_CLOSED = "FAILED_PRECONDITION"
    APPROVAL_PENDING = "FAILED_PRECONDITION"
    CHANGES_PENDING = "FAILED_PRECONDITION"
    CHANGE_CONFLICT = "FAILED_PRECONDITION"
    FOLDER_STAGED = "FAILED_PRECONDITION"
    TASK_CLAIMED = "FAILED_PRECONDITION"
    TOOL_BROKEN = "FAILED_PRECONDITION"
    PORT_CLOSED = "FAILED_PRECONDITION"
    INPUT_CLOSED = "FAILED_PRECONDITION"
    FILE_UNSUITABLE = "FAILED_PRECONDITION"
    EDIT_MISMATCH = "FAILED_PRECONDITION"

    CONCURRENT_CHANGE = "ABORTED"

    TOO_MANY_LEASES = "RESOURCE_EXHAUSTED"
    TOO_MANY_ACTIONS = "RESOURCE_EXHAUSTED"
    TOO_MANY_CHANGES = "RESOURCE_EXHAUSTED"
    TOO_MANY_SHELLS = "RESOURCE_EXHAUSTED"
    TOO_MANY_CONNECTIONS = "RESOURCE_EXHAUSTED"
    AUDIT_BUFFER_FULL = "RESOURCE_EXHAUSTED"
    QUOTA_EXCEEDED = "RESOURCE_EXHAUSTED"
    NO_SPACE = "RESOURCE_EXHAUSTED"

    AGENT_UNREACHABLE = "UNAVAILABLE"
    BACKEND_UNAVAILABLE = "UNAVAILABLE"
    DATABASE_UNAVAILABLE = "UNAVAILABLE"
    SERVICE_UNREACHABLE = "UNAVAILABLE"

    VERB_NOT_ALLOWED = "UNIMPLEMENTED"

    INTERNAL = "INTERNAL"


class Refusal(Exception):
    """An error that the caller is meant to read. The text of any other stays in the server's log."""

    def __init__(self, reason: Reason, message: str, **metadata: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.metadata = metadata


def field_refusal(field: str, problem: str, reason: Reason = Reason.INVALID_FIELD) -> Refusal:
    return Refusal(reason, f"{field}: {problem}", field=field)


def failure_reason(error: OSError, otherwise: Reason) -> Reason:
    """A full disk has a reason of its own, since waiting may mend it."""
    return Reason.NO_SPACE if error.errno in (errno.ENOSPC, errno.EDQUOT) else otherwise

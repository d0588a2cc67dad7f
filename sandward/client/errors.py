"""The SDK's errors: a class for each kind of status, and the server's stable `reason` on each."""

import errno
from collections.abc import Mapping

from sandward.wire.errors import Refusal


class SandwardError(Exception):
    def __init__(self, message: str, reason: str = "", metadata: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        # Has "field" if one field of the request was at fault.
        self.metadata = dict(metadata or {})

    @property
    def errno(self) -> int | None:
        """For a file call that the sandbox's system refused, by this system's numbers."""
        return getattr(errno, self.metadata.get("errno", "").upper(), None)


class InvalidArgumentError(SandwardError):
    pass


class UnauthenticatedError(SandwardError):
    pass


class PermissionDeniedError(SandwardError):
    pass


class NotFoundError(SandwardError):
    pass


class AlreadyExistsError(SandwardError):
    pass


class FailedPreconditionError(SandwardError):
    pass


class ResourceExhaustedError(SandwardError):
    pass


class UnavailableError(SandwardError):
    """Worth trying again."""


class DeadlineExceededError(SandwardError):
    """The call may still have had its effect."""


class UnimplementedError(SandwardError):
    """The server is older than the method."""


_BY_CODE = {
    "UNIMPLEMENTED": UnimplementedError,
    "INVALID_ARGUMENT": InvalidArgumentError,
    "OUT_OF_RANGE": InvalidArgumentError,
    "UNAUTHENTICATED": UnauthenticatedError,
    "PERMISSION_DENIED": PermissionDeniedError,
    "NOT_FOUND": NotFoundError,
    "ALREADY_EXISTS": AlreadyExistsError,
    "FAILED_PRECONDITION": FailedPreconditionError,
    "RESOURCE_EXHAUSTED": ResourceExhaustedError,
    "UNAVAILABLE": UnavailableError,
    "ABORTED": UnavailableError,
    "DEADLINE_EXCEEDED": DeadlineExceededError,
}


def error_for(code: str, message: str, reason: str, metadata: Mapping[str, str]) -> SandwardError:
    return _BY_CODE.get(code, SandwardError)(message, reason, metadata)


def error_of(refusal: Refusal) -> SandwardError:
    """The error that a caller would get if a server had refused."""
    return error_for(refusal.reason.code, str(refusal), refusal.reason.name, refusal.metadata)

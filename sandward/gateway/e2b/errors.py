"""Errors, in the forms by which E2B's SDKs choose their exceptions."""

from sandward.client import errors
from sandward.client.errors import SandwardError

# An HTTP status, and the Connect protocol's word.
_FORMS = {
    errors.InvalidArgumentError: (400, "invalid_argument"),
    errors.FailedPreconditionError: (400, "invalid_argument"),
    errors.UnauthenticatedError: (401, "unauthenticated"),
    errors.PermissionDeniedError: (403, "permission_denied"),
    errors.NotFoundError: (404, "not_found"),
    errors.AlreadyExistsError: (409, "already_exists"),
    errors.ResourceExhaustedError: (429, "resource_exhausted"),
    errors.UnimplementedError: (501, "unimplemented"),
    errors.UnavailableError: (503, "unavailable"),
    errors.DeadlineExceededError: (504, "deadline_exceeded"),
}
_FORMS_OF_REASONS = {
    "BODY_TOO_LARGE": (413, "invalid_argument"),
    "NO_SPACE": (507, "resource_exhausted"),
    "PORT_CLOSED": (502, "unavailable"),
    "GONE": (502, "unavailable"),
}


def form_of(error: SandwardError) -> tuple[int, str]:
    return _FORMS_OF_REASONS.get(error.reason) or _FORMS.get(type(error), (500, "internal"))


def code_of(error: SandwardError) -> str:
    """For the metrics. A 502 tells of an ended sandbox or a closed port, and of no outage."""
    status, word = form_of(error)
    return "NOT_FOUND" if status == 502 else word.upper()


def gone(sandbox_id: str, why: str) -> SandwardError:
    """The SDKs look for the words "was not found"."""
    return SandwardError(f"The sandbox was not found: {sandbox_id}: {why}", "GONE")


def unsupported(what: str) -> SandwardError:
    return errors.InvalidArgumentError(f"{what} is not supported by Sandward's E2B endpoint")

"""The Python SDK. `Client` blocks; `AsyncClient` has the same methods for asyncio."""

from sandward.agent.v1.agent_pb2 import CodeError, Display, ToolCall
from sandward.client.blocking import Client, Execution, Files, Interpreter, Process, Sandbox, Watch
from sandward.client.client import AsyncClient
from sandward.client.commands import Tools
from sandward.client.errors import (
    AlreadyExistsError,
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    SandwardError,
    UnauthenticatedError,
    UnavailableError,
)
from sandward.client.files import AsyncFiles
from sandward.client.forwarding import PortForward
from sandward.client.interpreter import AsyncExecution, AsyncInterpreter, Executed, Printed
from sandward.client.process import AsyncProcess, Completed, exit_code_of
from sandward.client.sandbox import AsyncSandbox
from sandward.client.watches import AsyncWatch

__all__ = [
    "AlreadyExistsError",
    "AsyncClient",
    "AsyncExecution",
    "AsyncFiles",
    "AsyncInterpreter",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncWatch",
    "Client",
    "CodeError",
    "Completed",
    "DeadlineExceededError",
    "Display",
    "Executed",
    "Execution",
    "FailedPreconditionError",
    "Files",
    "Interpreter",
    "InvalidArgumentError",
    "NotFoundError",
    "PermissionDeniedError",
    "PortForward",
    "Printed",
    "Process",
    "ResourceExhaustedError",
    "Sandbox",
    "SandwardError",
    "ToolCall",
    "Tools",
    "UnauthenticatedError",
    "UnavailableError",
    "Watch",
    "exit_code_of",
]

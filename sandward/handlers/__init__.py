"""Agents for an escalation chain, as plain functions: `async def run(task) -> dict`."""

from sandward.handlers.chain import FallbackChain
from sandward.handlers.functions import AgentError, Defer
from sandward.handlers.server import serve, serving
from sandward.handlers.task import Attempt, Task

__all__ = ["AgentError", "Attempt", "Defer", "FallbackChain", "Task", "serve", "serving"]

"""Agents for an escalation chain, as plain functions: `async def run(task) -> dict`."""

from sandward.handlers.chain import FallbackChain
from sandward.handlers.functions import AgentError, Attempt, Defer, Task
from sandward.handlers.server import serve, serving

__all__ = ["AgentError", "Attempt", "Defer", "FallbackChain", "Task", "serve", "serving"]

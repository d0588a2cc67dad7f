"""Two agents for a chain. Run `python examples/handlers.py agent_a 127.0.0.1:7501` to serve one."""

import asyncio
import re
import sys
from typing import Any

from sandward.handlers import AgentError, Task, serve


async def agent_a(task: Task) -> dict[str, Any]:
    """Adds whole numbers."""
    if "slowly" in task.input:
        await asyncio.sleep(2)
    if not (sum_of := re.search(r"\d+( \+ \d+)+", task.input)):
        raise AgentError("I only know sums", {"looked_for": "N + N"}, final=True)
    return {"text": str(sum(map(int, sum_of[0].split("+"))))}


async def agent_b(task: Task) -> dict[str, Any]:
    """Reverses text. `task.history` has what agent A tried."""
    if not task.input.startswith("reverse "):
        raise AgentError("I only know how to reverse text", {"tried_before": len(task.history)})
    return {"text": task.input.removeprefix("reverse ")[::-1]}


if __name__ == "__main__":
    serve({"agent_a": agent_a, "agent_b": agent_b}[sys.argv[1]], sys.argv[2])

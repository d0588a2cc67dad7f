"""Takes five tasks through agent A, agent B and a person, killing the service in the middle of the last.

It leaves their transitions in fallback.log, and those that reached a person in escalated_tasks.json.
"""

import asyncio
import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from handlers import agent_a, agent_b

from sandward.client import AsyncClient
from sandward.client.descriptions import describe_task
from sandward.escalation.v1 import task_pb2
from sandward.handlers import Task, serving

LOG, ESCALATED = Path("fallback.log").absolute(), Path("escalated_tasks.json").absolute()


async def start_service(home: Path) -> asyncio.subprocess.Process:
    with (home / "service.log").open("a") as log:
        argv = (sys.executable, "-m", "sandward.cli", "serve", "--only", "escalation")
        process = await asyncio.create_subprocess_exec(*argv, stdout=asyncio.subprocess.PIPE, stderr=log)
    if not (process.stdout and await process.stdout.readline()):
        sys.exit((home / "service.log").read_text())
    return process


def show(title: str, task: task_pb2.Task, status: str) -> None:
    print(f"\n== {title}\n{describe_task(task)}", end="")
    if task.status != status:
        sys.exit("That is not what should have happened.")


async def main() -> None:
    begun = asyncio.Event()

    async def watched_agent_a(task: Task) -> dict[str, Any]:
        begun.set()
        return await agent_a(task)

    async with contextlib.AsyncExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        agents = {}
        for name, function in (("agent_a", watched_agent_a), ("agent_b", agent_b)):
            port = await stack.enter_async_context(serving(function, "127.0.0.1:0"))
            agents[name] = {"address": f"127.0.0.1:{port}", "max_attempts": 2, "backoff": 0.1}
        config = {
            "listen": [],
            "escalation": {
                "agents": agents,
                "chains": {"default": list(agents)},
                "claim_ttl": 2,
                "log_file": str(LOG),
            },
        }
        (home / "config.yaml").write_text(json.dumps(config))
        for name in [name for name in os.environ if name.startswith("SANDWARD_")]:
            del os.environ[name]
        os.environ["SANDWARD_HOME"] = str(home)
        LOG.unlink(missing_ok=True)
        service = await start_service(home)
        try:
            client = await stack.enter_async_context(AsyncClient())

            async def agents_try(text: str) -> task_pb2.Task:
                return await client.wait_for_task((await client.submit_task(text)).task_id, until_human=True)

            show("Agent A succeeds", await agents_try("add 2 + 40"), "COMPLETED")
            show("Agent B succeeds", await agents_try("reverse drawdnaS"), "COMPLETED")
            task = await agents_try("may I have a refund?")
            show(
                "A person resolves it",
                await client.resolve_task(task.task_id, "Yes, it is on its way."),
                "COMPLETED",
            )
            task = await agents_try("square the circle")
            show("All fail", await client.fail_task(task.task_id, "it can't be done"), "FAILED")

            begun.clear()
            task = await client.submit_task("slowly add 1 + 2 + 3")
            await begun.wait()
            service.kill()
            await service.wait()
            service = await start_service(home)
            show(
                "The service is killed midway, and recovers",
                await client.wait_for_task(task.task_id),
                "COMPLETED",
            )
            tasks = map(Task.from_message, (await client.list_tasks())[0])
            escalated = [dict(each) for each in tasks if each["history"][-1]["agent"] == "human"]
            ESCALATED.write_text(json.dumps(escalated, indent=2) + "\n")
            print(f"\nThe transitions are in {LOG.name}, and what reached a person is in {ESCALATED.name}.")
        finally:
            service.terminate()
            await service.wait()


if __name__ == "__main__":
    asyncio.run(main())

"""Usage: python with_openai_agents.py MODEL TASK"""

import asyncio
import sys

from agents import Model, RunConfig, Runner
from agents.sandbox import SandboxAgent, SandboxRunConfig

from sandward.frameworks.openai_agents import SandwardSandboxClient


async def solve(model: Model | str, task: str) -> str:
    config = RunConfig(sandbox=SandboxRunConfig(client=SandwardSandboxClient()))
    result = await Runner.run(SandboxAgent(name="engineer", model=model), task, run_config=config)
    return str(result.final_output)


if __name__ == "__main__":
    print(asyncio.run(solve(*sys.argv[1:])))

"""Usage: python with_pydantic_ai.py MODEL TASK"""

import sys

from pydantic_ai import Agent, RunContext

from sandward.frameworks.pydantic_ai import SandwardWorkspace

agent = Agent(capabilities=[SandwardWorkspace()])


@agent.tool
async def shell(ctx: RunContext[object], command: str) -> str:
    """Run a shell command."""
    done = await ctx.workspace.run(command, shell=True)
    return f"{done.stdout}{done.stderr}exit code {done.exit_code}"


if __name__ == "__main__":
    print(agent.run_sync(sys.argv[2], model=sys.argv[1]).output)

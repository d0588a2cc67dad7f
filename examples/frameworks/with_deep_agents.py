"""Usage: python with_deep_agents.py MODEL TASK"""

import sys

from deepagents import create_deep_agent
from langchain_core.language_models import BaseChatModel

from sandward.client import Client
from sandward.frameworks.deepagents import SandwardBackend


def solve(model: BaseChatModel | str, task: str) -> str:
    with Client() as client, client.create("deep-agent") as sandbox:
        agent = create_deep_agent(model, backend=SandwardBackend(sandbox))
        return str(agent.invoke({"messages": [{"role": "user", "content": task}]})["messages"][-1].text)


if __name__ == "__main__":
    print(solve(*sys.argv[1:]))

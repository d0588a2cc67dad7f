"""A sandbox client for the OpenAI Agents SDK: `SandboxRunConfig(client=SandwardSandboxClient())`."""

from sandward.frameworks.openai_agents.client import SandwardSandboxClient, SandwardSandboxOptions

__all__ = ["SandwardSandboxClient", "SandwardSandboxOptions"]

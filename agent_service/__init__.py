"""The sandbox agent: PID 1 of a sandbox. Every sandbox pays for what it imports.

In this package, "the agent" is always that process. An AI agent is only ever its caller, or its workload.
"""

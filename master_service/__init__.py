"""The master: a control plane for sandboxes, leases and keys.

Under `escalation` and in tasks, "agent" is an AI agent of a chain. Everywhere else it is short for the
sandbox agent, the process inside a sandbox.
"""

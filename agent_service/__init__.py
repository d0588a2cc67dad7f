"""The agent: PID 1 of a sandbox. Every sandbox pays for what it imports."""

"""What actions do: the commands and tools that callers ask for, and the entrypoint."""

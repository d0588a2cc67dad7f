"""How a sandbox ends, in the same words on every backend."""

LAST_WORDS_BYTES = 500
ON_STOP = "processes and /tmp are lost; /workspace, /chat and staged changes are kept"


def how_it_ended(status: int | None) -> str:
    """From an exit status as a shell gives it."""
    if status is None or status < 0:
        return "its agent is no longer running"
    return f"its agent was ended by signal {status - 128}" if status > 128 else "its agent exited"


def last_words(log: bytes) -> str:
    line = log[-LAST_WORDS_BYTES:].decode(errors="replace").strip().rpartition("\n")[2]
    return "".join(filter(str.isprintable, line))

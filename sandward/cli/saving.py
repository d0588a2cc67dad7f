"""Writing a download to the file that the user named."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path


def save(parts: Iterable[bytes], target: Path | None) -> None:
    """With no target, to stdout. A failure leaves what was there."""
    if target is None:
        sys.stdout.buffer.writelines(parts)
        return
    draft = target.with_name(f".sandward-{os.urandom(6).hex()}")
    try:
        with draft.open("xb") as file:
            file.writelines(parts)
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = str(target)
        raise
    finally:
        draft.unlink(missing_ok=True)

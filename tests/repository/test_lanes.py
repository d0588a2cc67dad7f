import asyncio
import threading
import time

import pytest

from master_service.repository import deadlines


async def test_a_long_queue_is_waited_out_and_a_stuck_one_is_not(monkeypatch):
    monkeypatch.setattr(deadlines, "QUEUE_SECONDS", 1)
    threads, release = deadlines.DeadlineThreads(2, "test"), threading.Event()
    await asyncio.gather(*(threads.run(lambda: time.sleep(0.05), lane="one") for _ in range(30)))
    stuck = asyncio.create_task(threads.run(release.wait, lane="one"))
    await asyncio.sleep(0)
    with pytest.raises(deadlines.NoAnswerError, match="earlier calls"):
        await threads.run(bool, lane="one")
    release.set()
    await stuck
    threads.close()

import asyncio
import contextlib
import threading

import pytest

from sandward.handlers import serving


@pytest.fixture
def serve_handler():
    """Serves a function over real gRPC, and gives its address."""
    loop, stack = asyncio.new_event_loop(), contextlib.AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def serve(function, **options):
        entering = stack.enter_async_context(serving(function, "127.0.0.1:0", **options))
        return f"127.0.0.1:{asyncio.run_coroutine_threadsafe(entering, loop).result()}"

    yield serve
    asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()

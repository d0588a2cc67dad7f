"""Calls to the Docker engine, off the event loop and bounded in time."""

import asyncio
import contextlib
import functools
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from master_service.adapter.runtime.setup import DockerSettings
from sandward.wire.errors import Reason, Refusal

if TYPE_CHECKING:
    from docker import APIClient

T = TypeVar("T")

_CALLS_AT_ONCE = 16
_RECONNECT_SECONDS = 1


class Rejected(Refusal):
    """The engine answered, with an error."""

    def __init__(self, status: int, explanation: str) -> None:
        super().__init__(Reason.BACKEND_UNAVAILABLE, f"the Docker engine says: {explanation}")
        self.missing, self.conflict = status == 404, status == 409


class Engine:
    def __init__(self, settings: DockerSettings) -> None:
        self._settings = settings
        # Its own, so that a hung engine holds up nothing else.
        self._threads = ThreadPoolExecutor(_CALLS_AT_ONCE, "docker")

    @functools.cached_property
    def api(self) -> "APIClient":
        """Blocks, to agree on a version."""
        import docker  # Slow to import, and most masters never use it.

        seconds: Any = self._settings.timeout
        return docker.APIClient(self._settings.host, timeout=seconds, max_pool_size=_CALLS_AT_ONCE + 1)

    async def call(self, work: Callable[["APIClient"], T]) -> T:
        try:
            async with asyncio.timeout(self._settings.timeout):
                return await asyncio.wrap_future(self._threads.submit(self._call, work))
        except TimeoutError:
            raise self._unavailable(f"did not answer within {self._settings.timeout:g} s") from None

    def _call(self, work: Callable[["APIClient"], T]) -> T:
        from docker.errors import APIError, DockerException

        try:
            return work(self.api)
        except APIError as error:
            raise Rejected(error.status_code or 0, str(error.explanation)) from None
        except (DockerException, OSError) as error:
            cause: BaseException = error
            while deeper := cause.__cause__ or cause.__context__:
                cause = deeper
            raise self._unavailable(f"does not answer ({cause})") from None

    def _unavailable(self, problem: str) -> Refusal:
        return Refusal(Reason.BACKEND_UNAVAILABLE, f"the Docker engine at {self._settings.host} {problem}")


class Deaths:
    """One stream of the engine's events, for all who wait for a container to end."""

    def __init__(self, engine: Engine, label: str) -> None:
        self._engine = engine
        self._filters = {"type": "container", "event": "die", "label": label}
        self._waiting: weakref.WeakValueDictionary[str, asyncio.Event] = weakref.WeakValueDictionary()
        self._listener: threading.Thread | None = None

    def hint(self, name: str) -> asyncio.Event:
        """Is set when the container may have ended since this call."""
        if self._listener is None:
            self._listener = threading.Thread(
                target=self._listen, args=[asyncio.get_running_loop()], daemon=True
            )
            self._listener.start()
        return self._waiting.setdefault(name, asyncio.Event())

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        while not loop.is_closed():
            with contextlib.suppress(Exception):
                events = self._engine.api.events(filters=self._filters, decode=True)
                loop.call_soon_threadsafe(self._wake, None)  # Any may have ended while there was no stream.
                for event in events:
                    loop.call_soon_threadsafe(self._wake, event["Actor"]["Attributes"]["name"])
            time.sleep(_RECONNECT_SECONDS)

    def _wake(self, name: str | None) -> None:
        for each in [name] if name else list(self._waiting):
            if waiter := self._waiting.pop(each, None):
                waiter.set()

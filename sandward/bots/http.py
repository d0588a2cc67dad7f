"""aiohttp's failures as the platform's."""

import contextlib
from collections.abc import AsyncIterator, Iterator

import aiohttp

from sandward.bots.platform import PlatformError

POLL_SECONDS = 30
TRANSFER_SECONDS = 300
_CHUNK_BYTES = 2**16


@contextlib.contextmanager
def platform_errors() -> Iterator[None]:
    """Their own text may quote a URL, and a URL may hold a token."""
    try:
        yield
    except aiohttp.ClientResponseError as error:
        raise PlatformError(f"the server answered {error.status}", error.status) from None
    except aiohttp.ClientConnectorError as error:
        raise PlatformError(str(error)) from None  # It names only the host.
    except (aiohttp.ClientError, TimeoutError) as error:
        raise PlatformError(f"the connection failed ({type(error).__name__})") from None


async def body_of(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    async with response:
        response.raise_for_status()
        async for chunk in response.content.iter_chunked(_CHUNK_BYTES):
            yield chunk

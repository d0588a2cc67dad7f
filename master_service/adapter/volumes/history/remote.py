"""The remote store: a bucket that has a copy of each shelf, below a prefix of its own."""

import contextlib
import logging
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from master_service.usecase.background import Threads
from sandward.wire.checkpoints.objects import PACK
from sandward.wire.checkpoints.records import HOLD, RECORD
from sandward.wire.checkpoints.shelves import MAX_FILE_BYTES, Shelf, is_file_name
from sandward.wire.errors import Reason, Refusal, field_refusal

if TYPE_CHECKING:
    from obstore.store import S3Store

Bucket: TypeAlias = "S3Store"

_COPIED_AT_ONCE = 6
_MAX_FILES = 200_000

logger = logging.getLogger(__name__)


def open_bucket(url: str) -> Bucket:
    """It takes its endpoint, region and credentials from the AWS_* variables, and makes no call yet."""
    from obstore.exceptions import BaseError
    from obstore.store import S3Store

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or ""
    try:
        return S3Store.from_url(
            url,
            config={"endpoint": endpoint} if endpoint else None,
            client_options={
                "allow_http": endpoint.startswith("http://"),
                "connect_timeout": "3s",
                "timeout": "20s",
            },
            retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
        )
    except (BaseError, ValueError) as error:
        raise field_refusal("storage.remote", str(error).partition("\n")[0]) from None


class Remote:
    def __init__(self, bucket: Bucket, home: Path) -> None:
        self.bucket = bucket
        # An empty file for each shelf that is still to be removed.
        self._forgotten = home / "forgotten"
        self._threads = Threads("remote removals", 1)
        self._is_away = False

    def shelf(self, prefix: str) -> Shelf:
        return _BucketShelf(self, prefix)

    def forget(self, prefix: str) -> None:
        """Works while the store is away. `purge` does the rest."""
        self._forgotten.mkdir(exist_ok=True)
        (self._forgotten / prefix.replace("/", ".")).touch()

    async def purge(self) -> None:
        def purge(mark: Path) -> None:
            shelf = self.shelf(mark.name.replace(".", "/"))
            # It is done only once a later round finds nothing, as an upload may have been under way.
            if not (names := shelf.sizes()):
                mark.unlink(missing_ok=True)
            for name in names:
                shelf.remove(name)

        with contextlib.suppress(Refusal):
            for mark in self._forgotten.glob("*"):
                await self._threads.run(purge, mark)

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        """An outage is logged once. Its details may name the operator's hosts, so callers don't get them."""
        from obstore.exceptions import BaseError

        try:
            yield
        except BaseError as error:
            if not self._is_away:
                logger.warning("the remote store is away: %s", str(error).partition("\n")[0])
            self._is_away = True
            raise Refusal(
                Reason.STORE_UNAVAILABLE, "the remote store is away; the master's log says why"
            ) from None
        if self._is_away:
            logger.info("the remote store is back")
        self._is_away = False


@dataclass(frozen=True)
class _BucketShelf:
    remote: Remote
    prefix: str

    def sizes(self) -> dict[str, int]:
        with self.remote.calling():
            found = self.remote.bucket.list(self.prefix).collect()
        sizes = {each["path"].rpartition("/")[2]: each["size"] for each in found}
        return {name: size for name, size in sizes.items() if is_file_name(name)}

    def read(self, name: str, offset: int = 0, length: int = MAX_FILE_BYTES) -> bytes:
        from obstore.exceptions import GenericError

        with self.remote.calling():
            try:
                return bytes(
                    self.remote.bucket.get_range(f"{self.prefix}/{name}", start=offset, length=length)
                )
            except GenericError:
                if self.remote.bucket.head(f"{self.prefix}/{name}")["size"] <= offset:
                    return b""  # It has been cut short, which its digests will show.
                raise

    def write(self, name: str, data: bytes) -> None:
        with self.remote.calling():
            try:
                self.remote.bucket.put(f"{self.prefix}/{name}", data, use_multipart=False)
            except FileNotFoundError:
                raise Refusal(Reason.STORE_UNAVAILABLE, "the remote store has no such bucket") from None

    def remove(self, name: str) -> None:
        with self.remote.calling(), contextlib.suppress(FileNotFoundError):
            self.remote.bucket.delete(f"{self.prefix}/{name}")


def copy_files(source: Shelf, target: Shelf, names: list[str]) -> None:
    def copy(name: str) -> None:
        target.write(name, source.read(name))

    with ThreadPoolExecutor(_COPIED_AT_ONCE) as threads:
        for start in range(0, len(names), 4 * _COPIED_AT_ONCE):  # So that a failure stops the rest.
            list(threads.map(copy, names[start : start + 4 * _COPIED_AT_ONCE]))


def mirror(source: Shelf, target: Shelf) -> dict[str, int]:
    """Makes the target a copy, which is whole at every step. Gives what it copied from.

    A file never changes or comes back. So what the target had before the source was listed, and the source
    lacks, is gone for good, even if another replica is mirroring too.
    """
    had, has = _of_checkpoints(target.sizes()), _of_checkpoints(source.sizes())
    missing = sorted(name for name, size in has.items() if had.get(name) != size)
    copy_files(source, target, [name for name in missing if name.endswith(PACK)])
    for name in (each for each in missing if not each.endswith(PACK)):
        target.write(name, source.read(name))
    # A source that is older than the target, or changed while it was listed, is no proof of what has gone.
    gone = had.keys() - has.keys()
    if gone and _newest(has) >= _newest(had) and _of_checkpoints(source.sizes()) == has:
        for name in sorted(gone, key=lambda each: each.endswith(PACK)):
            target.remove(name)
    return has


def _of_checkpoints(sizes: dict[str, int]) -> dict[str, int]:
    if len(sizes) > _MAX_FILES:
        raise Refusal(Reason.NO_SPACE, f"the chat's checkpoints take more than {_MAX_FILES} files")
    return {
        name: size
        for name, size in sizes.items()
        if name.endswith((PACK, RECORD, HOLD)) and is_file_name(name)
    }


def _newest(sizes: dict[str, int]) -> str:
    return max((name[:12] for name in sizes if name.endswith(RECORD)), default="")

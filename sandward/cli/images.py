"""images pull, list, save, export and rm. With no master, all but save work on the state folder itself."""

import contextlib
import os
import shutil
import sys
import tarfile
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from tqdm import tqdm

from sandward.cli.printing import local_time, print_json, print_list
from sandward.client import Client, NotFoundError, SandwardError, UnavailableError
from sandward.master.v1.image_pb2 import Image
from sandward.wire.errors import Refusal
from sandward.wire.home import ADDRESS_FILE, config_file, sandward_home
from sandward.wire.image_sources import may_be_strangers
from sandward.wire.text import visible

if TYPE_CHECKING:
    from master_service.adapter.settings.local_images import LocalImages

_COLUMNS: dict[str, Callable[[Image], str]] = {
    "NAME": lambda each: each.name,
    "ID": lambda each: each.image_id.removeprefix("sha256:")[:12],
    "SIZE": lambda each: tqdm.format_sizeof(each.size_bytes, "B"),
    "TIME": lambda each: local_time(each.create_time),
    "FROM": lambda each: "save" if each.saved else "pull",
}
_LOG_SECONDS = 5


def pull(arguments: Namespace) -> None:
    with _images() as images:
        _print(_pull(images, arguments.ref, arguments.name), arguments)


def pull_with_no_master(source: str) -> None:
    _pull_unasked(_local_images(), source)


def pull_if_missing(client: Client, source: str) -> None:
    try:
        client.get_image(source)
    except NotFoundError:
        _pull_unasked(client, source)


def _pull_unasked(images: "Client | LocalImages", source: str) -> None:
    """A mistyped name must not run a stranger's image. The sandbox is then refused, with how to pull it."""
    try:
        if not may_be_strangers(source):
            _pull(images, source)
    except (SandwardError, Refusal) as error:
        raise SandwardError(f"no stored image {source}, and pulling it failed: {error}") from None


def ls(arguments: Namespace) -> None:
    with _images() as images:
        print_list(images.list_images(), _COLUMNS, as_json=arguments.json)


def save(arguments: Namespace) -> None:
    with Client() as client:
        _print(client.save_image(arguments.chat, arguments.name), arguments)


def export(arguments: Namespace) -> None:
    if (existed := (target := Path(arguments.folder)).exists()) and any(target.iterdir()):
        arguments.parser.error(f"{arguments.folder} is not empty")
    target.mkdir(exist_ok=True)
    try:
        with _images() as images, tempfile.TemporaryDirectory(prefix=".sandward-", dir=target) as draft:
            _unpack(images.export_image(arguments.ref), Path(draft))
            for each in sorted(Path(draft).iterdir()):
                each.rename(target / each.name)
    finally:
        if not (existed or any(target.iterdir())):
            target.rmdir()


def _unpack(parts: Iterable[bytes], folder: Path) -> None:
    with tempfile.TemporaryFile(dir=folder) as archive:
        archive.writelines(parts)
        archive.seek(0)
        with tarfile.open(fileobj=archive) as layout:
            for member in layout:
                # Not extractall, whose filter the first releases of Python 3.11 lack.
                if (content := layout.extractfile(member)) and ".." not in member.name:
                    (path := folder / member.name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
                    with path.open("xb") as file:
                        shutil.copyfileobj(content, file)


def rm(arguments: Namespace) -> None:
    with _images() as images:
        images.delete_image(arguments.ref)


@contextlib.contextmanager
def _images() -> Iterator["Client | LocalImages"]:
    if os.environ.get("SANDWARD_ADDRESS") or sys.platform != "linux" or _master_answers():
        with Client() as client:
            yield client
    else:
        yield _local_images()


def _master_answers() -> bool:
    """One that was killed has left its address behind."""
    if (sandward_home() / ADDRESS_FILE).exists():
        with contextlib.suppress(UnavailableError), Client() as client:
            client.list_images()
            return True
    return False


def _local_images() -> "LocalImages":
    from master_service.adapter.settings.local_images import LocalImages

    return LocalImages(sandward_home(), config_file())


def _pull(images: "Client | LocalImages", source: str, name: str = "") -> Image:
    with contextlib.ExitStack() as stack:
        bars: list[tqdm[NoReturn]] = []

        def show(done: int, total: int) -> None:
            if not bars:
                pause = 0.1 if sys.stderr.isatty() else _LOG_SECONDS
                bar = tqdm(
                    desc=f"pulling {visible(source)}",
                    total=total,
                    unit="B",
                    unit_scale=True,
                    mininterval=pause,
                )
                bars.append(stack.enter_context(bar))
            bars[0].update(done - bars[0].n)

        return images.pull_image(source, name=name, progress=show)


def _print(image: Image, arguments: Namespace) -> None:
    print_json(image) if arguments.json else print(visible(image.name))

"""Finds the command's code, runs it, and turns errors into a line and an exit code."""

import gc
import importlib
import os
import re
import signal
import sys
from typing import NoReturn

_OBJECTS_OF_A_START = 200_000
_SELDOM_USED_BY_A_RUN = ("google.protobuf.json_format",)
_EXTRAS = {
    "aiogram": "telegram",
    "aiohttp": "max",
    "kubernetes": "kubernetes",
    "mcp": "mcp",
    "nio": "matrix",
    "obstore": "s3",
    "openai": "model",
    "rich": "console",
    "textual": "console",
}


def main() -> NoReturn:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    for fd in range(3):
        _keep_open(fd)
    if sys.argv[1:2] == ["run"] and sys.platform == "linux":
        from master_service.adapter.runtime.process.parent import agents_parent
        from sandward.wire.imports import defer_imports

        agents_parent().for_many = False
        if "--image" not in sys.argv:
            agents_parent().start()  # The agent's imports then run beside this command's own.
        gc.set_threshold(_OBJECTS_OF_A_START)
        defer_imports(*_SELDOM_USED_BY_A_RUN)
        _import_asyncio_without_tls()

    from sandward.cli.parser import failure_code, parse

    arguments = parse(sys.argv[1:])

    # Imported only now, so that --help and usage errors are quick.
    import logging

    from sandward.cli.printing import warn
    from sandward.client.errors import SandwardError
    from sandward.wire.errors import Refusal

    logging.basicConfig(format="sandward: %(message)s")
    module, _, function = arguments.handler.partition(":")
    code = failure_code(arguments.command)
    try:
        code = getattr(importlib.import_module(f"sandward.cli.{module}"), function)(arguments) or 0
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 128 + signal.SIGPIPE
    except (SandwardError, Refusal) as error:
        # The request's field is not what the user typed.
        warn(re.sub("^volume_host_path:", "--workspace:", str(error)))
    except OSError as error:
        warn(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        warn(f'this needs an extra: pip install "sandward[{_EXTRAS[error.name]}]"')
    except UnicodeEncodeError as error:
        warn(f"{error.object!r} is not valid UTF-8")
    if arguments.command == "run":
        sys.stderr.flush()
        os._exit(code)  # It has cleaned up, and taking the interpreter apart would add a tenth to its time.
    sys.exit(code)


def _import_asyncio_without_tls() -> None:
    """It loads OpenSSL if it can, and a run's event loop never needs that."""
    if "ssl" not in sys.modules:
        sys.modules["ssl"] = None  # type: ignore[assignment]
        importlib.import_module("asyncio")
        del sys.modules["ssl"]


def _keep_open(fd: int) -> None:
    """Else a socket could get a closed standard stream's number, and be taken for it."""
    try:
        os.fstat(fd)
    except OSError:
        os.open(os.devnull, os.O_RDWR)

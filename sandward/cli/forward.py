"""forward."""

import errno
import time
from argparse import Namespace

from sandward.cli.actions import leased

_CHECK_SECONDS = 2


def forward(arguments: Namespace) -> None:
    with leased(arguments.chat, "execute") as sandbox:
        try:
            tunnel = sandbox.forward(arguments.port, local_port=arguments.local_port or arguments.port)
        except OSError as error:
            if arguments.local_port or error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
            tunnel = sandbox.forward(arguments.port)
        with tunnel:
            print(f"127.0.0.1:{tunnel.local_port} leads to port {arguments.port} in the sandbox", flush=True)
            while True:
                time.sleep(_CHECK_SECONDS)
                sandbox.ping()

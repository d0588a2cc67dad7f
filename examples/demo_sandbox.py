"""On a master of its own: tests a project in a sandbox, undoes and forks, and shows what is out of reach."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sandward.client import Client, Sandbox

PROJECT = Path(__file__).parent / "textstats"


@contextlib.contextmanager
def master(home: Path) -> Iterator[Client]:
    os.environ.update(SANDWARD_HOME=str(home), SANDWARD_LISTEN="127.0.0.1:0")
    os.environ.pop("SANDWARD_ADDRESS", None)
    serve = [sys.executable, "-m", "sandward.cli", "serve"]
    log = home.with_suffix(".log")
    with log.open("w") as errors, subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=errors) as process:
        try:
            if not (process.stdout and process.stdout.readline()):
                sys.exit(log.read_text())
            with Client() as client:
                yield client
        finally:
            process.terminate()


def show(sandbox: Sandbox, title: str, script: str, *, succeeds: bool) -> None:
    print(f"\n== {title}\n$ {script}")
    process = sandbox.execute(script)
    for text in process.text():
        print(text, end="", flush=True)
    code = process.action.result.exit_code
    print(f"[exit code {code}]")
    if (code == 0) != succeeds:
        sys.exit("That is not what should have happened.")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        socket.create_server(("127.0.0.1", 0)) as server,
        master(Path(scratch, "state")) as client,
        client.create("demo", policy={"filesystem": {"checkpoints": "auto"}}) as sandbox,
    ):
        sandbox.files.upload(PROJECT, "/workspace")
        show(sandbox, "The project's tests run in the sandbox", "python3 -m unittest -v", succeeds=True)

        show(sandbox, "An agent deletes the project", "rm -rf ./*; ls textstats.py", succeeds=False)
        print(f"\n== {client.undo('demo').after.summary}")
        show(sandbox, "It is back", "ls", succeeds=True)
        with client.fork("demo", "experiment") as fork:
            show(
                fork,
                "A fork tries something",
                "echo broken > textstats.py; python3 textstats.py",
                succeeds=False,
            )
        show(sandbox, "Its parent is as it was", "python3 -m unittest", succeeds=True)

        secret = Path(scratch, "secret.txt")
        secret.write_text("the host's own")
        show(sandbox, "A file that the host has is out of reach", f"cat {secret}", succeeds=False)

        socket.create_connection(server.getsockname()).close()
        dial = f"echo hello > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        show(sandbox, "So is a server that the host can reach", dial, succeeds=False)
        show(
            sandbox, "There is no route to any network", "tail -n +2 /proc/net/route | grep .", succeeds=False
        )


if __name__ == "__main__":
    main()

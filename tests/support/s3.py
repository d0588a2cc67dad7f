"""A real S3 server, SeaweedFS, on loopback or another address of the tests' own network."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess

import pytest
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.support.processes import eventually

BUCKET, KEY, SECRET = "sandward", "test-key", "test-secret"
_PORTS = ("master.port", "volume.port", "filer.port", "s3.port")


class S3Server:
    def __init__(self, folder, host="127.0.0.1"):
        self.program = shutil.which("weed") or pytest.skip("SeaweedFS is not installed: run `make test-all`")
        self.folder, self.host, self.process = folder, host, None
        with contextlib.ExitStack() as stack:
            names = [*_PORTS, *(f"{each}.grpc" for each in _PORTS)]
            self.ports = {
                name: stack.enter_context(socket.create_server((host, 0))).getsockname()[1] for name in names
            }
        self.url = f"http://{host}:{self.ports['s3.port']}"
        # With no credentials, a client would ask a cloud's metadata address for some.
        self.env = {"AWS_ENDPOINT_URL": self.url, "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        self.bucket = S3Store(
            BUCKET,
            endpoint=self.url,
            access_key_id=KEY,
            secret_access_key=SECRET,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def start(self):
        self.folder.mkdir(exist_ok=True)
        identity = {
            "name": "test",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin"],
        }
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = {
            **self.ports,
            "dir": self.folder,
            "ip": self.host,
            "ip.bind": self.host,
            "s3.config": self.folder / "s3.json",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 100,
            "s3.port.iceberg": 0,
            "volume.preStopSeconds": 0,
            "master.raftHashicorp": "true",
        }
        argv = [self.program, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                argv, cwd=self.folder, stdout=log, stderr=log, start_new_session=True
            )
        # It takes one write at once, and holds the next for up to 20 s while it makes more volumes.
        for _ in range(2):
            eventually(self._takes_a_write, 90)
        return self

    @contextlib.contextmanager
    def away(self):
        """It takes connections, and answers none."""
        os.kill(self.process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.process.pid, signal.SIGCONT)

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def names(self, prefix):
        return [each["path"] for each in self.bucket.list(prefix).collect()]

    def _takes_a_write(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()[-3000:]
        with contextlib.suppress(BaseError, OSError):
            return self.bucket.put("ready", b"yes")
        return False

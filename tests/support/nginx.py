"""A real nginx in front of a gRPC server, with little patience for a quiet stream."""

import contextlib
import os
import shutil
import socket
import subprocess

import pytest

from tests.support.processes import eventually

QUIET_SECONDS = 3
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
  access_log off;
  {temporary_paths}
  server {{
    listen unix:{folder}/nginx.sock http2;
    client_max_body_size 0;
    client_body_timeout {seconds}s;
    grpc_read_timeout {seconds}s;
    location / {{ grpc_pass {upstream}; }}
  }}
}}
"""


@contextlib.contextmanager
def nginx_before(upstream, folder):
    """Gives its address."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(
        "nginx is not installed"
    )
    folder.mkdir()
    paths = " ".join(
        f"{each}_temp_path {each};" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        CONFIG.format(folder=folder, upstream=upstream, seconds=QUIET_SECONDS, temporary_paths=paths)
    )

    def is_listening():
        assert process.poll() is None, (folder / "log").read_text()
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(f"{folder}/nginx.sock") == 0

    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "log"]) as process:
        try:
            eventually(is_listening)
            yield f"unix://{folder}/nginx.sock"
        finally:
            process.terminate()

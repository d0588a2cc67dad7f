"""What can stand between a master and PostgreSQL, and what can happen to it."""

import contextlib
import os
import select
import signal
import socket
import socketserver
import subprocess
import threading

import sqlalchemy as sa

from tests.support.masters import as_ordinary_user
from tests.support.processes import eventually


def through(url, port):
    return sa.make_url(url).set(host="127.0.0.1", port=port).render_as_string(hide_password=False)


@contextlib.contextmanager
def paused(postgres):
    def signal_all(number):
        top = postgres.get_wrapped_container().top()
        for process in top["Processes"]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(process[top["Titles"].index("PID")]), number)

    try:
        for _ in range(2):  # It may have forked meanwhile.
            signal_all(signal.SIGSTOP)
        yield
    finally:
        signal_all(signal.SIGCONT)


class Wire(socketserver.ThreadingTCPServer):
    """After `cut`, the connections that it had carry nothing more, and neither end is told."""

    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.url = sa.make_url(url), through(url, self.server_address[1])
        self.cuts, self.closed = 0, threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def cut(self):
        self.cuts += 1

    def finish_request(self, near, _):
        cuts = self.cuts
        with (
            socket.create_connection((self.target.host, self.target.port)) as far,
            contextlib.suppress(OSError),
        ):
            while (ready := select.select([near, far], [], [])[0][0]) and cuts == self.cuts:
                if not (data := ready.recv(65536)):
                    return
                (far if ready is near else near).sendall(data)
            self.closed.wait()

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()


@contextlib.contextmanager
def pgbouncer(program, folder, url, settings):
    """Gives the URL of the same database through it."""
    target = sa.make_url(url)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    (folder / "users").write_text(f'"{target.username}" "{target.password}"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={target.host} port={target.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = scram-sha-256\nauth_file = {folder}/users\n{settings}\n"
    )

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    # It refuses to run as root.
    argv = as_ordinary_user([program, str(folder / "pgbouncer.ini")], with_checkout=False)
    with subprocess.Popen(argv, cwd="/") as process:
        try:
            eventually(listens)
            yield through(url, port)
        finally:
            process.kill()

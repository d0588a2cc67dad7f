import contextlib
import http.server
import os
import stat
import threading

import pytest

STAGED = {"filesystem": {"staged": True}}


def snapshot(folder, *, times=False):
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders + files):
            status = os.lstat(path)
            content = os.readlink(path) if stat.S_ISLNK(status.st_mode) else None
            if stat.S_ISREG(status.st_mode):
                with open(path, "rb") as file:
                    content = file.read()
            extra = (status.st_mtime_ns, status.st_ctime_ns, status.st_ino) if times else ()
            found[os.path.relpath(path, folder)] = (status.st_mode, content, *extra)
    return found


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


@pytest.fixture
def folder(scratch):
    return fill(
        scratch / "a,b:c", {"keep": "kept\n", "edit": "one\ntwo\n", "tree/x": "x\n", "tree/sub/y": "y\n"}
    )


@pytest.fixture
def web(scratch):
    """Starts a server of a folder on loopback, which remembers its requests."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, request, address, server):
            super().__init__(request, address, server, directory=server.folder)

        def log_message(self, *_):
            pass

        def do_GET(self):
            self.server.requests.append((self.path, self.headers))
            super().do_GET()

        def do_POST(self):
            self.server.requests.append((self.path, self.headers))
            body = self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body.upper())

    def start(files=None, tls=None, host="127.0.0.2"):
        # By default not 127.0.0.1, which in a sandbox means its own loopback.
        server = stack.enter_context(http.server.ThreadingHTTPServer((host, 0), Handler))
        server.address, server.requests = f"{host}:{server.server_port}", []
        server.folder = fill(scratch / f"web-{server.server_port}", files or {"hello": "hi\n"})
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        stack.callback(server.shutdown)
        return server

    with contextlib.ExitStack() as stack:
        yield start

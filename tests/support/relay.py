"""A unix socket that leads to another, and can be made to fail or to hang."""

import contextlib
import select
import socket
import socketserver
import threading


class Relay(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path, target):
        super().__init__(str(path), None)
        self.target, self.state = str(target), "up"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, near, _):
        with socket.socket(socket.AF_UNIX) as far, contextlib.suppress(OSError):
            far.connect(self.target)
            while self.state != "down":
                for ready in select.select([near, far] if self.state == "up" else [], [], [], 0.02)[0]:
                    if self.state == "up":
                        if not (data := ready.recv(65536)):
                            return
                        (far if ready is near else near).sendall(data)

    def close(self):
        self.state = "down"
        self.shutdown()
        self.server_close()

"""A whole job under --dev asks nothing until it pushes."""

import contextlib
import http.server
import subprocess
import threading
import zipfile

import pytest

from tests.policy.conftest import fill, web  # noqa: F401
from tests.support.calls import sh
from tests.support.masters import Master
from tests.support.processes import eventually
from tests.support.repositories import committed, git

PROJECT = {
    ".gitignore": ".venv/\n__pycache__/\n",
    "app.py": "import helper\n\nVALUE = helper.ONE\n",
    "test_app.py": "import app\n\nassert app.VALUE == 2\n",
}
JOB = [
    "git fetch -q $FORGE_BASE_URL/project.git && git switch -qc fix",
    "python3 -m venv .venv",
    ". .venv/bin/activate && pip install -q --no-index --find-links http://$INDEX/ helper",
    "sed -i 's/helper.ONE/helper.ONE + 1/' app.py && head -c 2000000 /dev/urandom > data",
    ". .venv/bin/activate && python test_app.py",
    "python3 -m http.server 8123 &> /tmp/server.log &",
    "curl -s --retry 20 --retry-connrefused --retry-delay 1 localhost:8123/app.py",
    "pkill -f 'http.serve[r] 8123'",
    "rm -rf __pycache__ && git add -A && git commit -qm 'Add one'",
]


@pytest.fixture
def forge(scratch):
    """Git's own HTTP server, which wants a token."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def body(self):
            if "content-length" in self.headers or self.command == "GET":
                return self.rfile.read(int(self.headers.get("content-length", 0)))
            sizes = iter(lambda: int(self.rfile.readline(), 16), 0)
            return b"".join(self.rfile.read(size + 2)[:-2] for size in sizes) + self.rfile.readline()[:0]

        def do_GET(self):
            assert self.headers["authorization"] == "Bearer sesame"
            path, _, query = self.path.partition("?")
            env = {"GIT_PROJECT_ROOT": scratch, "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "tester"}
            env |= {"PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": self.command}
            env["CONTENT_TYPE"] = self.headers.get("content-type", "")
            done = subprocess.run(
                ["/usr/bin/git", "http-backend"], input=self.body(), env=env, capture_output=True
            )
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + done.stdout)

        do_POST = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.2", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.2:{server.server_port}"
        server.shutdown()


@pytest.mark.long
def test_only_the_push_asks_and_the_commits_come_as_a_branch(scratch, web, forge):  # noqa: F811
    project, index = committed(fill(scratch / "project", PROJECT)), web()
    git(scratch, "clone", "-q", "--bare", project, "project.git")
    with zipfile.ZipFile(index.folder / "helper-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("helper.py", "ONE = 1\n")
        wheel.writestr("helper-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: helper\nVersion: 1\n")
        wheel.writestr("helper-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("helper-1.dist-info/RECORD", "")
    upstream = {"name": "forge", "url": forge, "header": "Authorization: Bearer ${TOKEN}"}
    network = {"mode": "allowlist", "allow": [index.address]}
    network["upstreams"] = [upstream | {"ask": ["POST */git-receive-pack"]}]
    config = {"tenants": {"default": {"profiles": {"forge": {"network": network}}}}}
    with contextlib.closing(Master(scratch, config, gated=True, env={"TOKEN": "sesame"}).start()) as master:
        env = master.env | {"PATH": "/usr/bin:/bin", "HOME": str(scratch / "nobody")}
        created = master.cli("create", "job", "--dev", "--profile", "forge", cwd=project, env=env)
        assert created.returncode == 0, created.stderr
        with master.client() as client, client.connect("job") as sandbox:
            for script in JOB:
                process = sandbox.execute(script, env={"INDEX": index.address})
                while not process.action.HasField("start_time"):
                    assert not process.next_state().ticket_id, process.action.verdict
                assert (done := process.wait()).exit_code == 0, (script, done.stderr)
            assert client.list_tickets(show_closed=True) == []
            assert master.cli("changes", "job", "--stat").stdout == b"M app.py\nA data\n"

            push = sandbox.execute("git push -q $FORGE_BASE_URL/project.git fix")
            [ticket] = eventually(client.list_tickets)
            assert "refs/heads/fix" in ticket.action.request.body and "git push" in ticket.action.command
            client.approve(ticket.ticket_id)
            assert push.wait().exit_code == 0 and len(client.list_tickets(show_closed=True)) == 1
            assert "sesame" not in sh(sandbox, "env; cat .git/config")
            assert master.cli("changes", "job", "--branch", "fix").returncode == 0
    assert git(project, "rev-parse", "fix") == git(scratch / "project.git", "rev-parse", "fix")
    assert git(project, "status", "-sb") == "## main\n"

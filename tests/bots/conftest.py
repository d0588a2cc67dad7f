import contextlib
import signal
import sqlite3
import subprocess
import time

import pytest
import yaml

from tests.bots.homeserver import PYTHON, EncryptedRooms, Homeserver
from tests.bots.stand_ins import MaxStandIn, TelegramStandIn
from tests.conftest import scratch_folder, serving
from tests.support.masters import SANDWARD, clean_environment
from tests.support.processes import eventually

TENANTS = [f"t{number}" for number in range(48)]
# The first time it is the user's file that asks; the second time, that it isn't there.
TIDY = (
    "cat attachments/*/* | wc -l > lines.txt; rm -r attachments; echo '*Done* <b>: see /workspace/lines.txt.'"
)
ECHO = "import json, sys; print(json.load(sys.stdin)['input'])"
# It fails until a person has handed the task back with an instruction.
HELPED = """
import glob, json, sys
instruction = json.load(sys.stdin).get("instruction") or sys.exit("which order?")
[path] = glob.glob("attachments/*/order.txt")
print(f"Refunded {open(path).read()}, as told: {instruction} See /workspace/{path}")
"""
AGENTS = {
    "a": ["false"],
    "b": ["sh", "-c", TIDY],
    "echo": ["python3", "-IS", "-c", ECHO],
    "helped": ["python3", "-IS", "-c", HELPED],
    "tidy": ["rm", "-r", "drafts"],
}
CHAINS = {"default": ["a", "b"], "echo": ["echo"], "person": [], "desk": ["a", "helped"], "tidy": ["tidy"]}


@pytest.fixture(scope="session")
def bots_master():
    """Each test has a tenant of its own, as an operators' chat is shown all of its tenant's work."""
    agents = {name: {"kind": "command", "argv": argv, "max_attempts": 1} for name, argv in AGENTS.items()}
    escalation = {"agents": agents, "chains": CHAINS}
    with serving(
        {"escalation": escalation, "tenants": {each: {"forbid_self_approval": True} for each in TENANTS}},
        gateway=True,
    ) as master:
        master.tenants = iter(TENANTS)
        yield master


@pytest.fixture(scope="session")
def homeserver():
    if not PYTHON.exists():
        pytest.skip("Synapse is not installed: run make test-setup")
    with scratch_folder() as folder, contextlib.closing(Homeserver(folder)) as server:
        yield server.ready()


@pytest.fixture
def platform(request):
    name = getattr(request, "param", "max")
    if name == "matrix":
        yield request.getfixturevalue("homeserver").afresh()
    elif name == "matrix-encrypted":
        with contextlib.closing(EncryptedRooms(request.getfixturevalue("homeserver").afresh())) as rooms:
            yield rooms
    else:
        with contextlib.closing(TelegramStandIn() if name == "telegram" else MaxStandIn()) as stand_in:
            yield stand_in


class RunningBot:
    def __init__(self, platform, master, folder):
        self.platform, self.master, self.folder, self.process = platform, master, folder, None
        tenant = self.tenant = next(master.tenants)
        with master.client() as admin:
            service, operator = (
                admin.create_key(f"bot-{role}", [role], tenant=tenant).token
                for role in ("service", "operator")
            )
            self.admin = master.client(admin.create_key("admin", ["admin"], tenant=tenant).token)
        self.client, self.command = master.client(operator), SANDWARD
        self.secrets = {
            "SANDWARD_BOT_TOKEN": platform.token,
            "SANDWARD_BOT_SERVICE_KEY": service,
            "SANDWARD_BOT_OPERATOR_KEY": operator,
            "SANDWARD_BOT_WEBHOOK_SECRET": "webhook-secret-0123",
        }
        self.config = {
            "gateway": master.gateway,
            "api_url": platform.url,
            "users": [platform.user],
            "operators": {"chat": platform.operators_chat, "users": [platform.operator]},
        }

    def spawn(self, **config):
        self.config |= config
        (self.folder / f"{self.platform.name}.yaml").write_text(yaml.safe_dump(self.config))
        env = clean_environment(SANDWARD_HOME=self.folder, **self.secrets)
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                [*self.command, "bot", self.platform.name],
                env=env,
                cwd=self.folder,
                stdout=subprocess.PIPE,
                stderr=log,
            )

    def start(self, **config):
        self.process = self.spawn(**config)
        assert b"is running" in self.process.stdout.readline(), self.log
        if self.platform.name == "max":
            eventually(lambda: self.platform.polled or self.platform.subscription)

    def kill(self, number=signal.SIGKILL):
        self.process.send_signal(number)
        self.process.communicate()
        return self.process.returncode

    @property
    def store(self):
        return self.folder / f"bots/{self.platform.name}.db"

    def stored_bytes(self):
        stored = b""
        for each in self.store.parent.rglob("*"):
            with contextlib.suppress(FileNotFoundError, IsADirectoryError):  # Journals come and go.
                stored += each.read_bytes()
        return stored

    def edit_state(self, statement):
        with (
            contextlib.closing(sqlite3.connect(self.store)) as state,
            state,
        ):
            state.execute(statement)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def tasks(self):
        return self.client.list_tasks()[0]

    def told(self, chat, words, count=1):
        """The bot's post with these words, once there are so many."""
        deadline = time.monotonic() + 60
        while True:
            posts = self.platform.posts(chat)
            if len(found := [each for each in posts if words in each.text]) >= count:
                return found[count - 1]
            assert time.monotonic() < deadline and self.process.poll() is None, (words, posts, self.log)
            time.sleep(0.1)


@pytest.fixture
def bot(platform, bots_master, tmp_path):
    running = RunningBot(platform, bots_master, tmp_path)
    yield running
    running.client.close()
    running.admin.close()
    if running.process and running.process.poll() is None:
        assert running.kill(signal.SIGTERM) == 0, running.log
    assert "Traceback" not in running.log
    assert not any(secret in running.log for secret in running.secrets.values())

"""An installation on a small disk of its own: a master, an escalation worker, a database and an engine."""

import contextlib
import os
import signal
import subprocess

import psycopg
from docker.errors import NotFound

from tests.chaos import host
from tests.support.engine import engine, engine_socket
from tests.support.masters import CHECKOUT, Master
from tests.support.postgres import IMAGE
from tests.support.processes import eventually
from tests.support.s3 import BUCKET

DISK_BYTES = 256 * 2**20
POSTGRES_PORT = 54329
# A group that only the services are in, by which a firewall tells their connections from their callers'.
SERVICES_GROUP = 54329
PROCESS_CHATS = {
    "plain": {},
    "limited": {"limits": {"memory": "256MiB"}},
    "proxied": {"network": {"mode": "allowlist"}},
    "staged": {"filesystem": {"staged": True}},
}
DOCKER_CHATS = {
    "contained": {"isolation": "container"},
    "contained-staged": {"isolation": "container", "filesystem": {"staged": True}},
    "contained-open": {"isolation": "container", "network": {"mode": "open"}},
}


class MarkedMaster(Master):
    def command(self, *words):
        marks = ["prlimit", f"--rttime={host.MARK}:", "setpriv", f"--groups={SERVICES_GROUP}"]
        return [*marks, *super().command(*words)]

    def start(self):
        try:
            return super().start()
        except AssertionError:  # It quotes the whole log.
            last_lines = "\n".join(self.log.read_text().splitlines()[-5:])
            raise AssertionError(f"`serve {' '.join(self.only)}` did not start:\n{last_lines}") from None

    @property
    def is_up(self):
        return self.process is not None and self.process.poll() is None


class Site:
    def __init__(self, undo, folder, handler_address, *, postgresql, docker, s3=None, env=None):
        self.s3 = s3
        self.folder, self.disk, self.with_docker = folder, folder / "disk", docker
        # The chats over which the callers race.
        self.chats = PROCESS_CHATS | (DOCKER_CHATS if docker else {})
        self.postgres = None
        self._latest_sandboxes = {}
        self._start_engine()
        self._undo = undo
        for each in (self.disk, folder / "worker", *map(self.workspace, self.chats)):
            each.mkdir(parents=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "chaos", self.disk], check=True)
        self._undo.callback(subprocess.run, ["umount", "--lazy", self.disk], check=True)

        agent = {"address": handler_address, "backoff": 0.05, "max_attempts": 2, "max_redeliveries": 100}
        config = {
            "backends": ["process", *["docker"] * docker],
            "database_url": self._start_postgres() if postgresql else None,
            "reconcile_interval": 2,
            "storage": {"min_free_bytes": 1},
            "leases": {"default_ttl": "12h"},
            "ticket_ttl": "12h",
            "escalation": {
                "agents": {"a": agent, "b": agent},
                "chains": {"default": ["a", "b"]},
                "claim_ttl": 2,
            },
        }
        if s3:
            config["storage"] |= {"remote": f"s3://{BUCKET}/{folder.name}", "offload_after": 1}
            env = s3.env | (env or {})
        options = {
            "home": self.disk / "home",
            "gated": True,
            "backend": "docker" if docker else "process",
            "env": env,
        }
        self.master = MarkedMaster(
            folder, config | {"tenants": {"default": {"pools": {"default": 1}}}}, **options
        )
        self.worker = MarkedMaster(folder / "worker", config, only="escalation", **options)
        self._undo.callback(_end_marked)
        for each in (self.master, self.worker):
            self._undo.callback(each.close)
        self._undo.callback(self._start_engine)

    def workspace(self, chat):
        return self.folder / "workspaces" / chat

    def create(self, client, chat, policy=None):
        """A chat that is not one of `chats` and is given no policy may get a spare from the pool."""
        if (policy := self.chats.get(chat, policy)) is None:
            return client.create(chat)
        self.workspace(chat).mkdir(exist_ok=True)
        sandbox = client.create(chat, workspace=self.workspace(chat), policy=policy)
        self._latest_sandboxes[chat] = sandbox.info.sandbox_id
        return sandbox

    def agent_pid(self, sandbox_id):
        if record := next(self.master.home.glob(f"run/*/{sandbox_id}/process"), None):
            return int(record.read_text().split()[0])
        return self.master.agent_pid(sandbox_id)

    def chats_by_agent(self):
        """By process id. It lacks the pool's sandboxes, and any whose create has yet to be answered."""
        found = {}
        for chat, sandbox_id in self._latest_sandboxes.copy().items():
            with contextlib.suppress(StopIteration, OSError, NotFound):
                found[self.agent_pid(sandbox_id)] = chat
        return found

    def restore(self):
        """Start whatever was killed, in the order in which the parts need each other."""
        self._start_engine()
        if self.postgres:
            eventually(self._postgres_answers, seconds=120)
        if self.s3 and self.s3.process.poll() is not None:
            self.s3.start()
        for each in (self.master, self.worker):
            if not each.is_up:
                each.start()

    def _start_engine(self):
        subprocess.run([CHECKOUT / "tests/hosts/docker-up.sh", engine_socket().parent], check=True)

    def _start_postgres(self):
        self.postgres = engine().containers.run(
            IMAGE,
            ["postgres", "-p", str(POSTGRES_PORT), "-h", "127.0.0.1"],
            environment={"POSTGRES_PASSWORD": "chaos"},
            network_mode="host",
            stop_signal="SIGINT",
            detach=True,
        )
        self._undo.callback(self.postgres.remove, force=True, v=True)
        return f"postgresql://postgres:chaos@127.0.0.1:{POSTGRES_PORT}/postgres"

    def _postgres_answers(self):
        self.postgres.start()
        with contextlib.suppress(psycopg.OperationalError):
            psycopg.connect(self.master.config["database_url"]).close()
            return True


def _end_marked():
    for pid in host.marked():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

"""An installation on a small disk of its own, and what the host shows of it."""

import collections
import contextlib
import os
import random
import re
import signal
import subprocess
from pathlib import Path

import psycopg

from master_service.adapter.runtime.process import cgroups
from tests.support.engine import containers_of, engine, engine_socket
from tests.support.masters import CHECKOUT, Master
from tests.support.postgres import IMAGE
from tests.support.processes import eventually, is_alive

DISK_BYTES = 192 * 2**20
POSTGRES_PORT = 54329
PROCESS_CHATS = {
    "plain": {},
    "limited": {"limits": {"memory": "256MiB"}},
    "proxied": {"network": {"mode": "allowlist"}},
    "staged": {"filesystem": {"staged": True}},
}
DOCKER_CHATS = {
    "contained": {"isolation": "container"},
    "contained-staged": {"isolation": "container", "filesystem": {"staged": True}},
}


class MarkedMaster(Master):
    """All that descends from it has a resource limit that nothing else has, and so can be found."""

    mark = 10**15 + os.getpid()

    def command(self, *words):
        return ["prlimit", f"--rttime={self.mark}:", *super().command(*words)]

    @property
    def is_up(self):
        return self.process is not None and self.process.poll() is None


class Site:
    def __init__(self, undo, folder, handler_address, *, postgresql, docker, env=None):
        self.folder, self.disk, self.with_docker = folder, folder / "disk", docker
        self.chats = PROCESS_CHATS | (DOCKER_CHATS if docker else {})
        self.postgres = None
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
        self._undo.callback(self._end_marked)
        for each in (self.master, self.worker):
            self._undo.callback(each.close)
        self._undo.callback(self._start_engine)

    def workspace(self, chat):
        return self.folder / "workspaces" / chat

    def create(self, client, chat):
        if chat not in self.chats:
            return client.create(chat)
        return client.create(chat, workspace=self.workspace(chat), policy=self.chats[chat])

    def restore(self):
        """Mend every fault, in the order in which the parts need each other."""
        (self.disk / "ballast").unlink(missing_ok=True)
        self._start_engine()
        if self.postgres:
            eventually(self._postgres_answers, seconds=120)
        for each in (self.master, self.worker):
            if not each.is_up:
                each.start()

    def kill_master(self, choices):
        self.master.kill()

    def kill_worker(self, choices):
        self.worker.kill()

    def kill_agent(self, choices):
        self._kill_one(choices, eventually(lambda: [pid for pid in self.sandboxed() if _is_first(pid)]))

    def kill_helper(self, choices):
        """The agents' parent, a proxy, a bubblewrap, or whatever else of the master's there is just now."""
        own = {each.process.pid for each in (self.master, self.worker) if each.process}
        self._kill_one(choices, sorted(self.marked() - own - self.sandboxed().keys()))

    def kill_postgres(self, choices):
        self.postgres.kill(choices.choice(["KILL", "QUIT", "INT"]))
        self.postgres.wait()

    def kill_docker(self, choices):
        state = engine_socket().parent
        records = [state / "docker.pid", state / "docker-exec/containerd/containerd.pid"]
        pids = [int(each.read_text()) for each in records]
        os.kill(pids[0], choices.choice([signal.SIGKILL, signal.SIGTERM]))
        eventually(lambda: not any(map(is_alive, pids)), seconds=60)
        for each in records:
            each.unlink(missing_ok=True)  # The next engine would take a zombie for a live process.

    def fill_disk(self, choices):
        """To the last byte, or to a few pages short of it, so that a write fails part of the way."""
        with (self.disk / "ballast").open("ab", 0) as ballast:
            with contextlib.suppress(OSError):
                while True:
                    ballast.write(bytes(2**20))
            ballast.truncate(ballast.tell() - 4096 * choices.choice([0, 0, 1, 3, 8]))

    def sandboxed(self, *, started=True):
        """For each process that has a chat's storage as its /chat: that storage, and its mount namespace.

        One that is still `runc init` has not started: it has run nothing of the sandbox's.
        """
        device = self.disk.stat().st_dev
        pattern = rf" {os.major(device)}:{os.minor(device)} /home/chats/(\w+)/chat /chat "
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                match = re.search(pattern, (process / "mountinfo").read_text())
                if match and started != ((process / "cmdline").read_bytes() == b"runc\0init\0"):
                    found[int(process.name)] = (match[1], os.readlink(process / "ns/mnt"))
        return found

    def doubled(self):
        """Storage that is in two sandboxes at once. A look takes time, so each must be there at two."""
        namespaces = collections.defaultdict(set)
        for _, (storage, namespace) in self.sandboxed().items() & self.sandboxed().items():
            namespaces[storage].add(namespace)
        return [storage for storage, each in namespaces.items() if len(each) > 1]

    def marked(self):
        found = set()
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f" {MarkedMaster.mark} " in (process / "limits").read_text() and is_alive(process.name):
                    found.add(int(process.name))
        return found

    def leftovers(self, sandbox_ids):
        """With every sandbox deleted and the services stopped, there should be none."""
        home, mounts = self.master.home, Path("/proc/self/mountinfo").read_text().splitlines()
        parents = filter(None, map(cgroups.find_parent, cgroups.CONTROLLERS.values()))
        groups = (each for parent in parents for each in parent.folder.glob("sandward-*"))
        return [
            *(f"process {pid}" for pid in self.marked() | self.sandboxed().keys()),
            *(f"container {each.id}" for each in containers_of(home)),
            *(f"mount {line.split()[4]}" for line in mounts if str(home) in line),
            *(f"folder {each}" for kind in ("run/*/*", "docker/*/*", "egress/*") for each in home.glob(kind)),
            *(f"cgroup {each}" for each in groups if each.name.removeprefix("sandward-") in sandbox_ids),
        ]

    def _kill_one(self, choices, pids):
        with contextlib.suppress(ProcessLookupError):
            for pid in choices.sample(pids, min(len(pids), 1)):
                os.kill(pid, signal.SIGKILL)

    def _end_marked(self):
        for pid in self.marked():
            self._kill_one(random, [pid])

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


def _is_first(pid):
    """PID 1 of a sandbox."""
    with contextlib.suppress(OSError):
        return bool(re.search(r"NSpid:.*\t1\n", Path(f"/proc/{pid}/status").read_text()))

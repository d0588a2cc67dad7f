"""A real master in a process of its own, as the tests' user or as an ordinary one."""

import contextlib
import functools
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import yaml
from docker.errors import NotFound

from sandward.client import Client
from tests.support import cluster, janitor
from tests.support.engine import containers_of, engine, engine_address, engine_socket
from tests.support.images import Layout, debian
from tests.support.processes import end_agents

CHECKOUT = Path(__file__).resolve().parents[2]
SANDWARD = [sys.executable, "-m", "sandward.cli"]
# "nobody": PostgreSQL needs a user who has a name.
ORDINARY_UID = 65534
LAUNCH = os.environ.get("TEST_LAUNCH")


def as_ordinary_user(argv, groups="--clear-groups", *, with_checkout=True):
    """Root's Python may lie in a private folder, so the user gets a view in which it doesn't."""
    if os.geteuid():
        return argv
    shown, hidden = [], [] if with_checkout else [CHECKOUT]
    for needed in map(Path, (sys.base_prefix, *[sys.prefix, CHECKOUT] * with_checkout)):
        if closed := next((each for each in reversed(needed.parents) if not each.stat().st_mode & 1), None):
            shown.append(needed)
            hidden.append(closed)
    user = ["setpriv", "--no-new-privs", f"--reuid={ORDINARY_UID}", f"--regid={ORDINARY_UID}", groups]
    return hiding(hidden, [*user, *argv], shown=shown)


def hiding(folders, argv, shown=()):
    """Not by bubblewrap, which fails to bind / if another test's mount goes meanwhile."""
    opening, showing = [], []
    for fd, path in enumerate((shlex.quote(str(each)) for each in shown), 7):
        opening.append(f"exec {fd}<{path}")
        showing += [
            f"mount --no-canonicalize -o rbind,ro,X-mount.mkdir /proc/self/fd/{fd} {path}",
            f"exec {fd}<&-",
        ]
    covering = [
        f"mount -t tmpfs -o mode=755 none {shlex.quote(str(each))}"
        for each in sorted(set(folders), reverse=True)
    ]
    script = "; ".join([*opening, *covering, *showing, 'cd "$PWD" 2>&- || cd /', 'exec "$@"'])
    own_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    return ["unshare", *own_user, "--mount", "--propagation=slave", "sh", "-ec", script, "-", *argv]


def clean_environment(**extra):
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SANDWARD_", "APP_", "OTEL_"))
    }
    return {**kept, **{name: str(value) for name, value in extra.items()}}


def link_debian(home, *, ordinary_user):
    """Gives a state folder the image `debian`, by hard links to one that is pulled once."""
    home.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "-al", _home_with_debian(ordinary_user) / "images", home], check=True)


@functools.cache
def _home_with_debian(ordinary_user):
    master = Master(folder := Path(tempfile.mkdtemp(prefix="sw-")), ordinary_user=ordinary_user)
    user = "root" if LAUNCH == "image-as-root" else ""
    source = Layout(folder / "layout").add("1", debian().read_bytes(), compression="", User=user)
    master.cli("images", "pull", source, "--name", "debian").check_returncode()
    return master.home


class Master:
    key_name = "first"

    def __init__(
        self,
        folder,
        config=None,
        *,
        ordinary_user=False,
        home="home",
        env=None,
        gated=False,
        only=None,
        backend="process",
        gateway=False,
    ):
        self.folder = folder
        self.home = folder / home
        self.config = {"listen": ["127.0.0.1:0"], **(config or {})}
        self.backend, self.backend_name = (
            backend,
            {"gvisor": "docker", "image": "process"}.get(backend, backend),
        )
        self.isolation = {"process": "process", "image": "process", "gvisor": "virtualized"}.get(
            backend, "container"
        )
        profiles = self.config.setdefault("tenants", {}).setdefault("default", {}).setdefault("profiles", {})
        config_given_profiles = bool(profiles)
        # Most tests are about something else, and have nobody to approve their commands.
        profiles.setdefault("default", {} if gated else {"commands": {"mode": "unchecked"}})
        if backend == "kubernetes":
            own = {"kubeconfig": cluster.kubeconfig(), "enforces_network_policy": True}
            self.config["kubernetes"] = own | self.config.get("kubernetes", {})
        elif backend == "image":
            for profile in profiles.values():
                profile.update(
                    image="debian", filesystem={"writable_root": True, **profile.get("filesystem", {})}
                )
            link_debian(self.home, ordinary_user=ordinary_user)
        elif backend != "process":
            own = {"host": engine_address(), "virtualized_runtime": "runsc", "network": "bridge"}
            self.config["docker"] = own | self.config.get("docker", {})
        if backend == "gvisor":
            for profile in profiles.values():
                profile["isolation"] = "virtualized"
        # The conformance suite runs on each way to a sandbox.
        if LAUNCH == "cold":
            self.config.setdefault("fork_agents", False)
        if LAUNCH == "pooled" and not config_given_profiles:
            self.config["tenants"]["default"].setdefault("pools", {"default": 2})
        self.only = ["--only", only] if only else []
        self.with_gateway = gateway
        self.config.setdefault("gateway_listen", "127.0.0.1:0")
        self.ordinary_user = ordinary_user
        self.env = clean_environment(SANDWARD_HOME=self.home, MASTER_ONLY_SECRET="hunter2")
        self.env["SANDWARD_BACKENDS"] = ",".join(self.config.get("backends") or [self.backend_name])
        self.env |= {name: str(value) for name, value in (env or {}).items()}
        self.process = None
        self.give(folder)

    def give(self, path):
        """Make a path the master's user's own."""
        if self.ordinary_user and os.geteuid() == 0:
            subprocess.run(["chown", "-hR", f"{ORDINARY_UID}:{ORDINARY_UID}", path], check=True)
        return path

    def command(self, *words):
        argv = [*SANDWARD, *map(str, words)]
        groups = (
            "--clear-groups" if self.backend_name != "docker" else f"--groups={engine_socket().stat().st_gid}"
        )
        return as_ordinary_user(argv, groups) if self.ordinary_user else argv

    def start(self):
        config = self.folder / "config.yaml"
        config.write_text(yaml.safe_dump(self.config))
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command("serve", "--config", config, *self.only, *["--gateway"] * self.with_gateway),
                env=self.env,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )
        self.banner = [self.process.stdout.readline().strip() for _ in range(1 if self.only else 3)]
        assert " on " in self.banner[0], self.log.read_text()
        self.address, *self.tcp_addresses = self.banner[0].rpartition(" on ")[2].split(", ")
        if self.with_gateway:
            self.url = self.process.stdout.readline().split()[-1]
            # After a restart it is where its clients left it.
            self.gateway = self.config["gateway_listen"] = self.url.partition("://")[2]
        if self.config.get("e2b_listen"):
            self.e2b_url = self.process.stdout.readline().split()[-1]
            self.config["e2b_listen"] = self.e2b_url.partition("://")[2]
        return self

    @contextlib.contextmanager
    def inheriting_code(self):
        """It finds an earlier master's copy of the agent's code, 6,000 files, as after a restart."""
        names = () if "PYTHONPATH" in self.env else ("code", "bundles")
        shelves = {name: janitor.run_folder() / f"{name}-{self.ordinary_user:d}" for name in names}
        for name, shelf in shelves.items():
            for copy in shelf.glob("*"):
                with contextlib.suppress(OSError):  # Another worker has taken it, or this master has one.
                    copy.rename(self.home / name)
                    break
        yield
        for name, shelf in shelves.items():
            if (self.home / name).is_dir():
                shelf.mkdir(exist_ok=True)
                (self.home / name).rename(shelf / uuid.uuid4().hex)

    def kill(self, number=signal.SIGKILL):
        if self.process:
            os.killpg(self.process.pid, number)
            self.process.communicate()
            self.process = None

    def close(self):
        # Killed while it refills a pool, it would leave a half-made sandbox for the next master to clear.
        self.kill(signal.SIGTERM if self.config["tenants"]["default"].get("pools") else signal.SIGKILL)
        end_agents(self.home)
        if self.backend == "kubernetes" and (
            started := re.findall(r"sandbox (\w{16}) ", self.log.read_text())
        ):
            cluster.kubectl(
                "delete", "pods", "--wait=false", "-l", f"sandward.sandbox in ({','.join(set(started))})"
            )
        for container in containers_of(self.home):
            with contextlib.suppress(NotFound):  # The master had asked for that before it died.
                container.remove(force=True)
        if (
            "/tmp/sandward-" in self.address
            and Path(self.address.removeprefix("unix://")).parent.is_symlink()
        ):
            Path(self.address.removeprefix("unix://")).parent.unlink()

    @property
    def log(self):
        return self.folder / "master.log"

    @property
    def token(self):
        return self.env.get("APP_API_TOKEN") or (self.home / "api_token").read_text().strip()

    def client(self, token=None):
        return Client(self.address, token or self.token)

    def cli(self, *words, **options):
        options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
        options.setdefault("env", self.env)
        return subprocess.run(self.command(*words), capture_output=True, timeout=120, **options)

    def spawn(self, *words, prefix=(), **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            **options,
        }
        return subprocess.Popen([*prefix, *self.command(*words)], env=self.env, **options)

    def agent_pid(self, sandbox_id):
        """On gVisor, the process that is the whole sandbox."""
        if self.backend == "kubernetes":
            return cluster.pid_of(cluster.objects(f"pod/sandward-{sandbox_id}")[0])
        if self.backend_name != "process":
            return engine().containers.get(f"sandward-{sandbox_id}").attrs["State"]["Pid"]
        return int(next(self.home.glob(f"run/*/{sandbox_id}/process")).read_text().split()[0])


class DeployedMaster(Master):
    """One tenant of the two masters that run in the cluster, from deploy/kubernetes."""

    token = None

    def __init__(self, folder, tenant):
        super().__init__(folder, backend="kubernetes")
        self.address, self.token = cluster.MASTER_SERVICE, cluster.first_key()
        self.key_name = uuid.uuid4().hex
        with self.client() as first:
            self.token = first.create_key(
                self.key_name, ["service", "operator", "admin"], tenant=tenant
            ).token
        self.env |= {"SANDWARD_ADDRESS": self.address, "SANDWARD_API_TOKEN": self.token}

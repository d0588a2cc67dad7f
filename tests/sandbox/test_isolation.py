"""A hostile workload, under a master that is the tests' user and one that is an ordinary user."""

import os
import socket
import sys
import textwrap
from pathlib import Path

import grpc
import pytest

from sandward.agent.v1.control_pb2 import SyncRequest
from sandward.agent.v1.control_pb2_grpc import ControlServiceStub
from sandward.client import FailedPreconditionError, PermissionDeniedError, SandwardError
from tests.support.calls import bearer, fails, raw_stub, refused, sh
from tests.support.masters import CHECKOUT

pytestmark = pytest.mark.backends()


@pytest.fixture(params=["own user", "ordinary user"])
def host(request, master, shared_master, backend):
    return master if request.param == "own user" else shared_master(backend, ordinary_user=True)


@pytest.fixture
def client(host):
    with host.client() as connected:
        yield connected


def errno_of(sandbox, statement):
    """The name of the error that a line of Python meets, or "ok"."""
    program = textwrap.dedent(f"""
        import ctypes, errno, fcntl, os, resource, socket, termios
        libc = ctypes.CDLL(None, use_errno=True)
        stack = ctypes.create_string_buffer(4096)
        def c(name, *args):
            if getattr(libc, name)(*args) == -1: raise OSError(ctypes.get_errno(), name)
        try: {statement}; print("ok")
        except OSError as error: print(errno.errorcode[error.errno])
    """)
    sandbox.files.write("/tmp/probe.py", program)
    return sh(sandbox, ["python3", "/tmp/probe.py"]).strip()


def test_it_holds_no_capability(sandbox):
    status = dict(
        line.split(":\t") for line in sh(sandbox, "grep -E 'Cap|Seccomp:' /proc/self/status").splitlines()
    )
    assert {value for name, value in status.items() if name.startswith("Cap")} == {"0" * 16}
    assert status["Seccomp"] == "2"
    assert errno_of(sandbox, "assert libc.prctl(39, 0, 0, 0, 0) == 1") == "ok"  # PR_GET_NO_NEW_PRIVS


def test_it_cannot_gain_one_or_reach_risky_kernel_interfaces(backend, host, sandbox):
    is_roots_group = (
        host.home.stat().st_gid == 0 if backend == "image" else int(sh(sandbox, "id -g")) in (0, 65532)
    )
    assert fails(sandbox, "unshare --user true")
    for statement, expected in {
        "c('syscall', 435, 0, 0)": "ENOSYS",  # clone3
        "c('syscall', 425, 0, 0)": "ENOSYS",  # io_uring_setup
        "c('clone', libc.getpid, ctypes.byref(stack, 4096), 0x10000000, None)": "EPERM",
        "c('mount', b'x', b'/tmp', b'tmpfs', 0, None)": "EPERM",
        "c('klogctl', 10, None, 0)": "EPERM",
        "fcntl.ioctl(0, termios.TIOCSTI, b'x')": "EPERM",
        "socket.socket(socket.AF_VSOCK)": "EAFNOSUPPORT",
        "os.open('/workspace/a', os.O_CREAT, 0o4755)": "EPERM",
        "os.open('/workspace/b', os.O_CREAT, 0o755)": "ok",
        "os.chmod('/workspace/b', 0o2755)": "EPERM" if is_roots_group else "ok",
        "fcntl.fcntl(os.open('/workspace/b', 0), fcntl.F_SETLEASE, fcntl.F_RDLCK)": "EPERM",
        "resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))": "ok",
    }.items():
        assert errno_of(sandbox, statement) == expected, statement


@pytest.mark.backends("process", "docker")
def test_it_has_namespaces_of_its_own(backend, sandbox):
    for name in ("cgroup", "ipc", "mnt", "net", "pid", "uts", *["user"] * (backend != "docker")):
        assert sh(sandbox, f"readlink /proc/self/ns/{name}").strip() != os.readlink(f"/proc/self/ns/{name}")


def test_it_sees_no_secret_state_or_other_sandbox(backend, host, client, sandbox, chat):
    with client.create(f"{chat}-other") as other:
        sh(other, "echo private | tee /chat/mine /tmp/mine mine; sleep 300 &")
        assert sh(sandbox, "find /chat /tmp /workspace | grep -c mine; pgrep -c sleep || true") == "0\n0\n"
    of_an_image = ("/etc/shadow", "/root", "/home", "/sys/class") if backend == "process" else ()
    for path in (host.home, CHECKOUT, "/var/run/docker.sock", "/run/sandward/socket", *of_an_image):
        assert fails(sandbox, f"test -e {path}"), path
    assert sh(sandbox, "find /run /tmp /dev /etc /chat /workspace -type s; true") == ""
    names = {line.partition("=")[0] for line in sh(sandbox, ["env"]).splitlines()}
    for_tools = {"NPM_CONFIG_GLOBALCONFIG", "PNPM_HOME", "GEM_HOME"}
    assert names - for_tools == {"PATH", "HOME", "LANG", "USER", "SHELL", "PWD", "AGENT_ID"}
    assert sh(sandbox, ["python3", "-c", "import os; print(*os.listdir('/proc/self/fd'))"]).split() == [
        "0",
        "1",
        "2",
        "3",
    ]


def test_only_its_own_folders_are_writable(backend, sandbox):
    for path in (
        *("/", "/usr", "/etc") * (backend != "image"),
        "/dev",
        "/run/sandward",
        "/proc/sys/kernel/core_pattern",
    ):
        assert fails(sandbox, f"test -w {path}"), path
    sh(sandbox, "touch /workspace/a /chat/a /tmp/a /dev/shm/a; echo > /dev/null")
    # Its mode is unchanged even if this succeeds.
    assert errno_of(sandbox, "os.chmod('/dev/null', os.stat('/dev/null').st_mode)") in ("EROFS", "EPERM")
    assert (
        sh(sandbox, "for f in /proc/{keys,kpageflags,slabinfo}; do head -c1 $f 2>/dev/null; done; true") == ""
    )


def test_it_cannot_kill_its_agent(sandbox):
    sh(
        sandbox,
        "for n in $(seq 64); do for t in /proc/1/task/*; do kill -$n ${t##*/}; done; done; kill -9 -1; true",
    )
    assert sh(sandbox, "echo alive") == "alive\n"


def test_it_cannot_trace_or_starve_its_agent(backend, sandbox):
    thread = sh(sandbox, "cd /proc/1/task; echo *").split()[-1]
    # gVisor accepts these and schedules as before; and an agent's environment holds only a hash.
    harmless = ("setpriority", "sched_set", "environ", "oom_score", "readlink") if backend == "gvisor" else ()
    for pid in ("1", thread):
        for statement in (
            f"c('ptrace', 16, {pid}, 0, 0)",
            f"resource.prlimit({pid}, resource.RLIMIT_NOFILE, (3, 3))",
            f"os.setpriority(os.PRIO_PROCESS, {pid}, 19)",
            f"os.sched_setaffinity({pid}, [0])",
            f"os.sched_setscheduler({pid}, os.SCHED_IDLE, os.sched_param(0))",
            f"open('/proc/{pid}/mem', 'rb')",
            f"open('/proc/{pid}/environ', 'rb')",
            f"os.readlink('/proc/{pid}/fd/0')",
            *(f"os.open('/proc/{pid}/fd/{fd}', os.O_RDONLY | os.O_NONBLOCK)" for fd in range(3)),
            f"open('/proc/{pid}/oom_score_adj', 'w')",
        ):
            if not any(word in statement for word in harmless):
                assert errno_of(sandbox, statement) in ("EPERM", "EACCES", "EROFS"), statement
    assert errno_of(sandbox, "os.nice(1); os.sched_setaffinity(os.getpid(), os.sched_getaffinity(0))") == "ok"


@pytest.mark.long
def test_it_cannot_hang_its_agent_by_stopping_new_processes(backend, sandbox):
    sandbox.files.write(
        "/tmp/stop.py", "import os\nwhile True:\n try: os.kill(-1, 19)\n except OSError: pass"
    )
    storm = sandbox.execute(["python3", "/tmp/stop.py"])
    for _ in range(5 if backend == "gvisor" else 30):
        assert sandbox.execute(["sleep", "9"], timeout=0.01).kill().HasField("result")
    storm.kill()
    assert sh(sandbox, "echo alive") == "alive\n"


def test_a_lease_gives_no_orders_to_the_agent(sandbox):
    with raw_stub(sandbox, ControlServiceStub) as stub, pytest.raises(grpc.RpcError) as caught:
        stub.Sync(SyncRequest(protocol_version=1, version=99), metadata=bearer(sandbox.lease.token))
    assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED
    assert sh(sandbox, "echo still mine") == "still mine\n"


def test_the_agent_imports_nothing_planted(client, sandbox, chat):
    site = f"/chat/.local/lib/python3.{sys.version_info.minor}/site-packages"
    for folder in ("/workspace", "/chat", site):
        for module in ("grpc", "json", "sitecustomize", "usercustomize"):
            sandbox.files.write(f"{folder}/{module}.py", "open('/chat/ran', 'w')")
    client.stop(chat)
    client.start(chat)
    with client.connect(chat) as restarted:
        assert fails(restarted, "test -e /chat/ran")


@pytest.mark.on_host
def test_sandwards_code_stays_read_only_inside_a_workspace(master, chat):
    with master.client() as client, client.create(chat, workspace=CHECKOUT) as sandbox:
        sh(sandbox, "test -w tests")
        for path in ("agent_service", "master_service", "sandward/wire", "gen/sandward"):
            assert fails(sandbox, f"test -w {path}"), path


WAYS_INTO_PROC = ["/proc/self/environ", "//proc/1/maps", "link", "folder/self/mem", "/dev/fd/../maps"]


def test_file_methods_refuse_proc(sandbox):
    sh(sandbox, "ln -s /proc/self/maps link; ln -s /proc folder")
    for path in WAYS_INTO_PROC:
        for call in (
            sandbox.files.read,
            sandbox.files.list_folder,
            lambda each: sandbox.files.write(each, "x"),
        ):
            with refused(PermissionDeniedError, "PATH_FORBIDDEN", "/proc"):
                call(path)


@pytest.mark.backends("process", "docker")  # gVisor has no RENAME_EXCHANGE.
def test_a_swapped_link_never_leads_a_read_into_proc(sandbox):
    swap = "import ctypes\nlibc = ctypes.CDLL(None)\nwhile True: libc.renameat2(-100, b'a', -100, b'b', 2)"
    sh(sandbox, "mkdir a; echo plain > a/maps; ln -s /proc/self b")
    sandbox.files.write("/tmp/swap.py", swap)
    sandbox.execute(["python3", "/tmp/swap.py"])
    seen = set()
    while len(seen) < 2:
        for _ in range(200):
            try:
                seen.add(sandbox.files.read("a/maps"))
            except SandwardError:
                seen.add("refused")
    assert seen == {b"plain\n", "refused"}


@pytest.mark.on_host
def test_network_none_and_open(backend, client, chat):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"socket.create_connection(('localhost', {server.getsockname()[1]}))"
        with client.create(chat) as sandbox:
            assert errno_of(sandbox, connect) in ("ECONNREFUSED", "EADDRNOTAVAIL")
            assert sh(sandbox, "tail -n +2 /proc/net/route") == ""
        if backend in ("process", "image"):  # A container's open network is not the host's.
            with client.create(chat, policy={"network": {"mode": "open"}}) as sandbox:
                assert errno_of(sandbox, connect) == "ok"


@pytest.mark.on_host
def test_the_policys_paths(host, client, chat, scratch):
    for name in ("ref/secret", "out/frozen", "work/.git", "work/config/keys", "elsewhere"):
        (scratch / name).mkdir(parents=True)
    for name in (
        "ref/data",
        "ref/secret/key",
        "work/.env",
        "work/config/keys/id",
        "work/real",
        "elsewhere/f",
    ):
        (scratch / name).write_text("text")
    (scratch / "ref/alias").symlink_to("/workspace/real")
    (scratch / "work/out").symlink_to(scratch / "elsewhere")
    host.give(scratch)
    filesystem = {
        "read_only": [f"{scratch}/ref", f"{scratch}/out/frozen", "/workspace/.git"],
        "read_write": [f"{scratch}/out"],
        "denied": [
            f"{scratch}/ref/secret",
            f"{scratch}/work/.env",
            "/workspace/config/keys",
            f"{scratch}/ref/alias",
        ],
    }
    with client.create(chat, workspace=scratch / "work", policy={"filesystem": filesystem}) as sandbox:
        assert (
            sh(sandbox, f"cat {scratch}/ref/data; echo made > {scratch}/out/new; touch config/new") == "text"
        )
        for attempt in (
            f"touch {scratch}/ref/new",
            f"touch {scratch}/out/frozen/new",
            f"cat {scratch}/ref/secret/key",
            f"cat {scratch}/elsewhere/f",
            "cat out/f",
            "touch .git/hook",
            "cat .env",
            "cat real",
            "echo x > .env",
            "ln .env copy && cat copy",
            "chmod 700 config/keys",
            "cat config/keys/id",
            "mv config renamed",
        ):
            assert fails(sandbox, attempt), attempt
        with refused(PermissionDeniedError, "PATH_FORBIDDEN"):
            sandbox.files.read(".env")
    assert (scratch / "out/new").read_text() == "made\n"
    assert (scratch / "work/.env").read_text() == "text"


@pytest.mark.on_host
def test_tar_and_find_pass_over_what_is_denied(host, client, chat, scratch):
    (scratch / "keys").mkdir()
    for name in ("kept", ".env", "keys/id"):
        (scratch / name).write_text("text")
    policy = {"filesystem": {"denied": ["/workspace/.env", "/workspace/keys"]}}
    with client.create(chat, workspace=host.give(scratch), policy=policy) as sandbox:
        assert sh(sandbox, "tar -cf /tmp/all . && tar -tf /tmp/all | sort") == "./\n./kept\n./keys/\n"
        assert sh(sandbox, "find keys") == "keys\n"


@pytest.mark.on_host
def test_masking_a_missing_path_leaves_no_file(host, client, chat, scratch):
    policy = {
        "filesystem": {"denied": ["/workspace/.env", "/workspace/a/b"], "read_only": ["/workspace/.git"]}
    }
    with client.create(chat, workspace=host.give(scratch), policy=policy) as sandbox:
        assert sh(sandbox, "ls -A") == ""
        assert list(scratch.iterdir()) == []
    assert list(scratch.iterdir()) == []


@pytest.mark.on_host
def test_a_denied_link_that_the_workload_could_remove_is_refused(host, client, chat, scratch):
    (scratch / "real").write_text("secret")
    (scratch / ".env").symlink_to("real")
    for path in ("/workspace/.env", f"{scratch}/.env"):
        with refused(
            FailedPreconditionError, "POLICY_UNENFORCEABLE", "policy.filesystem.denied: /workspace/.env"
        ):
            client.create(chat, workspace=host.give(scratch), policy={"filesystem": {"denied": [path]}})


@pytest.mark.on_host
def test_a_workload_cannot_spoil_its_next_start(host, client, chat):
    denied = ["/workspace/.env", "/workspace/conf/key", "/etc/passwd", str(host.home)]
    for script in ("ln -s /usr .env; mkdir conf; echo x > conf/key; chmod 0 conf", "! cat /etc/passwd"):
        with client.create(chat, policy={"filesystem": {"denied": denied}}) as sandbox:
            sh(sandbox, script)
    with client.create(chat, policy={"filesystem": {"denied": denied}}) as sandbox:
        assert fails(sandbox, "chmod 700 conf; cat conf/key")


@pytest.mark.on_host
def test_a_workspace_swapped_for_a_link_is_not_mounted(host, client, chat, scratch):
    for name in ("work", "private"):
        (scratch / name).mkdir()
    with client.create(chat, workspace=host.give(scratch) / "work"):
        client.stop(chat)
        (scratch / "work").rmdir()
        (scratch / "work").symlink_to("private")
        with refused(PermissionDeniedError, "PATH_FORBIDDEN", "leads elsewhere"):
            client.start(chat)


@pytest.mark.on_host
def test_files_belong_to_the_folders_owner(master, chat, scratch):
    owner = os.geteuid() or 4242
    os.chown(scratch, owner, -1)
    scratch.chmod(0o700)
    with master.client() as client:
        with client.create(chat) as sandbox:
            sh(sandbox, "mkdir /chat/old; ln -s /etc/passwd /chat/link")
        with client.create(chat, workspace=scratch) as sandbox:
            sh(sandbox, "touch made /chat/old/made; python3 -c 'import ssl'; cat /etc/hosts")
            sandbox.files.write("sent", "x")
    assert {path.stat().st_uid for path in scratch.iterdir()} == {owner}
    assert Path("/etc/passwd").stat().st_uid == 0


@pytest.mark.on_host
@pytest.mark.long
def test_shared_folders_are_read_only(new_master, scratch):
    for name in ("deps", "tools"):
        (scratch / name).mkdir()
        (scratch / name / "file").write_text(name)
    master = new_master({"deps_dir": f"{scratch}/deps", "tools_dir": f"{scratch}/tools"})
    with master.client() as client, client.create("c") as sandbox:
        assert sh(sandbox, "cat /opt/deps/file /opt/tools/file") == "depstools"
        assert fails(sandbox, "touch /opt/deps/new") and fails(sandbox, "touch /opt/tools/new")

"""openat2, which the agent makes for the workload."""

import textwrap

import pytest

from master_service.adapter.runtime.process import cgroups
from tests.support.calls import sh

pytestmark = pytest.mark.backends("process", "docker")

PRELUDE = """
import contextlib, ctypes, errno, mmap, os, resource, signal, struct, threading
from os import O_CLOEXEC, O_CREAT, O_DIRECTORY, O_EXCL, O_NOFOLLOW, O_PATH, O_TMPFILE, O_WRONLY
libc = ctypes.CDLL(None, use_errno=True)
NO_SYMLINKS, BENEATH, IN_ROOT = 4, 8, 16
def syscall(*arguments):
    result = libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
    return result if result >= 0 else errno.errorcode[ctypes.get_errno()]
def openat2(path, flags=0, mode=0, resolve=0, at=-100):
    return syscall(437, at, path.encode(), struct.pack("3Q", flags, mode, resolve), 24)
def read(*arguments, **options):
    return os.read(fd, 99) if isinstance(fd := openat2(*arguments, **options), int) else fd
def mode_of(fd):
    return os.fstat(fd).st_mode & 0o7777
"""


def check(sandbox, program):
    sh(sandbox, ["python3", "-c", PRELUDE + textwrap.dedent(program)])


def test_it_opens_as_the_kernel_would(sandbox):
    sh(sandbox, "mkdir d; printf in > d/f; printf out > f; ln -s /f d/link; ln -s f d/near")
    check(
        sandbox,
        """
        d = openat2("d", O_PATH | O_DIRECTORY)
        assert read("f") == read("/workspace/f", at=99) == b"out"
        assert (read("f", at=d), read("/dev/null")) == (b"in", b"")
        assert read("../f", at=d, resolve=BENEATH) == "EXDEV"
        assert read("link", at=d, resolve=IN_ROOT) == b"in"
        assert read("d/near", resolve=NO_SYMLINKS) == read("d/near", O_NOFOLLOW) == "ELOOP"
        assert (read("none"), read(""), read("f", at=99)) == ("ENOENT", "ENOENT", "EBADF")
        assert read("f", O_CREAT | O_EXCL) == "EEXIST"
        assert read("/run/sandward/new", O_CREAT) in ("EROFS", "EACCES")
        assert os.get_inheritable(openat2("f")) and not os.get_inheritable(openat2("f", O_CLOEXEC))
        assert os.get_blocking(openat2("f"))
        os.chdir("d")
        assert read("f") == b"in"
        for mask in (0, 0o022, 0o077):
            os.umask(mask)
            assert mode_of(openat2(f"new{mask}", O_CREAT, 0o666)) == 0o666 & ~mask
            assert mode_of(openat2("/tmp", O_TMPFILE | O_WRONLY, 0o666)) == 0o666 & ~mask
            assert mode_of(openat2("f", O_CREAT, 0o777)) == 0o644

        how = bytes(24)
        assert syscall(437, -100, 8, how, 24) == syscall(437, -100, b"f", -1, 24) == "EFAULT"
        assert syscall(437, -100, b"f", how, 8) == read("f", 1 << 50) == read("f", 0, 0o644) == "EINVAL"
        assert syscall(437, -100, b"f", how + b"more....", 32) == "E2BIG"
        assert read("a/" * 3000) == "ENAMETOOLONG"
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        assert read("f") == "EMFILE"
        """,
    )


def test_it_leaves_no_setuid_file_though_the_mode_changes_meanwhile(sandbox):
    check(
        sandbox,
        """
        assert openat2("a", O_CREAT, 0o4755) == openat2(".", O_TMPFILE | O_WRONLY, 0o4755) == "EPERM"
        how = (ctypes.c_uint64 * 3).from_buffer(mmap.mmap(-1, 24))
        how[0] = O_CREAT | O_EXCL
        if not (changer := os.fork()):
            while True:
                how[1] ^= 0o4000
        answers = []
        while len(answers) < 300 or len(set(answers)) < 2:
            fd = syscall(437, -100, b"%d" % len(answers), how, 24)
            answers.append(fd if fd == "EPERM" else os.close(fd))
        os.kill(changer, 9)
        """,
    )
    assert sh(sandbox, "find . -perm /4000") == ""


def test_it_reaches_nothing_of_the_agents_and_waits_for_no_pipe(sandbox):
    sh(sandbox, "mkfifo pipe; ln -s /proc/self/mem link; touch closed; chmod 0 closed")
    check(
        sandbox,
        """
        paths = ["/proc/1/mem", "/proc/self/environ", "/proc/self/cwd/etc/passwd", "/proc/1/fd", "link"]
        for path in (*paths, "pipe", "/dev/tty", "/dev/ptmx", *(f"/dev/fd/{fd}" for fd in range(64))):
            assert openat2(path) == openat2(path, O_PATH) == "ENOSYS", path
        assert openat2("mem", at=os.open("/proc/1", O_PATH)) == "ENOSYS"
        assert openat2("closed") == "EACCES"
        """,
    )


def test_a_program_that_restricted_itself_stays_restricted(sandbox):
    check(
        sandbox,
        """
        ruleset = syscall(444, struct.pack("Q", 4), 8, 0)  # Of Landlock, against reading files.
        if isinstance(ruleset, int):
            assert syscall(446, ruleset, 0) == 0
            assert read("/etc/passwd") == "ENOSYS"
        """,
    )
    check(sandbox, 'assert read("/etc/passwd").startswith((b"sandbox", b"root"))')


def test_it_works_when_the_workload_has_taken_every_process_id(backend, client, chat):
    if backend == "process" and not cgroups.available(["pids"]):
        pytest.skip("this user may make no cgroups")
    program = """
        with contextlib.suppress(OSError):
            while True:
                os.fork() or signal.pause()
        assert read("/etc/passwd").startswith((b"sandbox", b"root"))
    """
    check(client.create(chat, policy={"limits": {"processes": 40}}), program)
    client.delete(chat)


def test_signals_and_threads_repeat_no_call(sandbox):
    check(
        sandbox,
        """
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.siginterrupt(signal.SIGALRM, False)
        signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
        def make(name):
            for number in range(200):
                os.close(openat2(f"{name}{number}", O_CREAT | O_EXCL, 0o644))
        (other := threading.Thread(target=make, args="a")).start()
        make("b")
        other.join()
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert len(os.listdir()) == 400
        """,
    )


@pytest.mark.backends("process")
def test_it_works_under_an_ordinary_users_master(shared_master, backend, chat):
    with shared_master(backend, ordinary_user=True).client() as client, client.create(chat) as sandbox:
        check(sandbox, 'assert mode_of(openat2("a", O_CREAT, 0o600)) == 0o600')


@pytest.mark.backends("gvisor")
def test_a_guest_is_told_that_it_does_not_exist(sandbox):
    check(sandbox, 'assert read("/etc/passwd") == "ENOSYS"')

"""A process that has imported the agent, and forks one into each sandbox that bubblewrap has built.

It is given no secret: an agent reads its boot line only after the fork, from a pipe of its own.
"""

import gc
import importlib
import json
import os
import socket
import sys
import traceback
from collections.abc import Mapping
from typing import Any, NoReturn

from agent_service.confine import libc, own_libraries
from agent_service.main import main
from agent_service.rehearsal import rehearse
from sandward.wire.boot import PASSED_FD

_MAX_REQUEST_BYTES, _MAX_FDS = 65536, 32
_WARMING_RUNS = 12
# In bytes: glibc caches seven freed chunks of each small size, and the smallest size fits any other gap.
_GAP_FILLERS = [*range(24, 265, 16)] * 7 + [24] * 1500
_CLONE_NEWPID = 0x20000000
_SEALED = libc.MS_RDONLY | libc.MS_NOSUID | libc.MS_NODEV | libc.MS_NOEXEC


def serve(requests: socket.socket, places: Mapping[str, str], for_many: bool, bundle: str) -> NoReturn:
    """Until its master has gone. `places` says where each folder of code is inside a sandbox.

    What lets agents share more memory is done only `for_many`, as `sandward run` would wait for it.
    """
    # Loads the rules and the grammar. Python rewrites code in its first runs, and each agent would copy it.
    for _ in range(_WARMING_RUNS if for_many else 1):
        rehearse()
    if for_many:
        for module in ("network.egress", "confine.notifications"):  # Else each agent that needs one would.
            importlib.import_module(f"agent_service.{module}")
    if bundle:
        for module in ("processes.sudo_server", "confine.notifications"):
            importlib.import_module(f"agent_service.{module}")
        own_libraries.load_all(bundle)
        own_libraries.load_no_others()
    _move_imports(places)
    os.chdir("/")
    # A collection would write to every object, and so give each agent its own copy of them.
    gc.freeze()
    gc.enable()
    if for_many:
        # Else an agent would allocate in the heap's small gaps, and copy each page that has one.
        for size in _GAP_FILLERS:
            libc.call("malloc", size)
        libc.call("malloc_trim", 0)
    while True:
        # Forked before it is asked for, so that a launch doesn't wait for that.
        if not (helper := os.fork()):
            _help(requests)
        if os.waitpid(helper, 0)[1] == 0:
            os._exit(0)


def _move_imports(places: Mapping[str, str]) -> None:
    """What is imported late is found in the sandbox's mounts."""

    def moved(path: str) -> str:
        folder = max((each for each in places if f"{path}/".startswith(f"{each}/")), key=len, default="")
        return places.get(folder, "") + path.removeprefix(folder)

    packages = [
        (each, list(each.__path__))
        for each in list(sys.modules.values())
        if each and "__path__" in vars(each)
    ]
    for package, paths in packages:
        package.__path__ = list(map(moved, paths))
    sys.path[:] = map(moved, sys.path)
    sys.path_importer_cache.clear()


def _help(requests: socket.socket) -> NoReturn:
    """Serves one request. Exits with 0 only if there will be no more."""
    code = 1
    try:
        message, fds, _, _ = socket.recv_fds(requests, _MAX_REQUEST_BYTES, _MAX_FDS)
        requests.close()
        if message:
            _fork_agent(json.loads(message), fds)
        else:
            code = 0
    except SystemExit as ending:
        print(ending, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(code)


def _fork_agent(request: dict[str, Any], fds: list[int]) -> None:
    """The descriptors are a pipe for the agent's id, the user namespace that owns the sandbox's others, the
    folder of /proc that lists those, and then the agent's own."""
    reply, owner, listing, *own = fds
    for number, fd in enumerate(own):
        os.dup2(fd, number if number < 3 else PASSED_FD + number - 3)
    hosts_proc = os.open("/proc", os.O_PATH)
    libc.call("setns", owner, 0)
    libc.call("unshare", _CLONE_NEWPID)
    if os.fork():
        return
    # It tells its own id before it leaves the parent's group, so the master can always end it.
    os.write(reply, os.readlink(b"self", dir_fd=hosts_proc))
    os.close(reply)
    os.close(hosts_proc)
    os.setsid()
    rehearse()  # Meanwhile bubblewrap builds the sandbox. The boot line comes when that is done.
    if not sys.stdin.buffer.peek():  # type: ignore[union-attr]
        sys.exit("no boot line on stdin")
    inner_user, *namespaces = (
        os.open(kind, os.O_RDONLY, dir_fd=listing) for kind in ("user", *request["kinds"])
    )
    for namespace in namespaces:
        libc.call("setns", namespace, 0)
    _mount_proc(request["masked"])
    # For an ordinary user, bubblewrap nests a second user namespace, in which nothing can be mounted.
    main(None if os.path.sameopenfile(owner, inner_user) else inner_user)


def _mount_proc(masked: list[str]) -> None:
    libc.call("mount", b"proc", b"/proc", b"proc", _SEALED, None)
    for path in map(str.encode, masked):
        libc.call("mount", b"/dev/null", path, None, libc.MS_BIND, None)
        libc.call("mount", None, path, None, libc.MS_REMOUNT | libc.MS_BIND | _SEALED, None)

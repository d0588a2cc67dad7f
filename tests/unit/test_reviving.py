"""A child that is stopped before its exec can't keep its parent waiting."""

import os
import signal

import pytest

from agent_service.processes.fork_spawn import ForkSpawn


@pytest.mark.parametrize(("stops", "code"), [(2, 0), (10**6, -signal.SIGKILL)])
def test_a_stopped_child_is_continued_and_in_the_end_killed(stops, code):
    def prepare():
        for _ in range(stops):
            os.kill(os.getpid(), signal.SIGSTOP)

    pid = ForkSpawn(None, prepare=prepare)("/bin/true", ["true"], {}, [os.devnull] * 3)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == code

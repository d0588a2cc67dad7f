"""A release's audit log under today's master, and today's under that release's `audit verify`."""

import contextlib
import signal
import subprocess

import pytest

from tests.chats.test_chats import WORD, files_with
from tests.compatibility import stored
from tests.compatibility.releases import serve_with
from tests.gate.waiting import hold
from tests.support.calls import sh
from tests.support.masters import Master


@pytest.mark.long
def test_a_releases_verify_passes_until_an_erasure_which_empties_its_records_too(release, scratch):
    def released_verify():
        argv = [release.python, "-m", "sandward.cli", "audit", "verify"]
        return subprocess.run(argv, env=master.env, cwd=scratch, capture_output=True)

    with contextlib.closing(Master(scratch, {"database_url": None}, gated=True)) as master:
        with serve_with(master, release.python).client() as client:
            with client.create("c") as sandbox:
                sh(sandbox, f"echo {WORD} > file")
                client.reject(hold(client, sandbox, f"pkill {WORD}")[1], comment=WORD)
            client.submit_task(WORD, chat_id="c")
            client.create("other").close()
        master.kill(signal.SIGTERM)
        with master.start().client() as client:
            with client.create("c", requester="ann") as sandbox:
                assert sh(sandbox, "cat file") == f"{WORD}\n"
            head = released_verify()
            assert (head.returncode, head.stdout) == (0, master.cli("audit", "verify").stdout)
            client.erase_chat("c")
            [decision] = [each for each in client.audit_records() if each.kind == "decision"]
        assert decision.details.keys() == {"ticket", "decision", "decider"}
        assert files_with(WORD, master.home) == [] and released_verify().returncode == 1
        assert master.cli("audit", "verify", "--head", head.stdout.split()[-1].decode()).returncode == 0
        stored.run_sql(master, "UPDATE audit_records SET details = replace(details, 'rejected', 'approved')")
        assert b"the chain is broken" in master.cli("audit", "verify").stderr

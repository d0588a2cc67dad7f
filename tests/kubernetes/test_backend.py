import contextlib
import json
from pathlib import Path

import pytest

from sandward.client import Client, FailedPreconditionError, SandwardError, ToolCall
from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.master.test_lifecycle import forget_sandboxes
from tests.support.calls import fails, refused, sh
from tests.support.certificates import assert_only_its_own_tls_works
from tests.support.cluster import GATEWAY_SERVICE, SANDBOXES, kubectl, objects
from tests.support.processes import eventually

pytestmark = pytest.mark.backends("kubernetes")


def reason_of(client, chat):
    return eventually(
        lambda: (now := client.get(chat)).state == Sandbox.STATE_FAILED and now.reason, seconds=20
    )


def test_a_pod_has_its_limits_its_own_tls_and_nothing_of_the_clusters(client, chat, master):
    with client.create(chat, policy={"limits": {"memory": "256MiB", "cpus": 0.5}}) as sandbox:
        [pod] = objects(f"pod/sandward-{sandbox.info.sandbox_id}")
        assert sandbox.info.address == f"{pod['status']['podIP']}:7410"
        assert pod["spec"]["containers"][0]["resources"]["limits"] == {"memory": "268435456", "cpu": "500m"}
        assert fails(sandbox, "test -e /run/secrets") and fails(sandbox, "test -w /dev/termination-log")
        assert fails(sandbox, f"test -w {pod['spec']['containers'][0]['terminationMessagePath']}")
        assert_only_its_own_tls_works(sandbox)
        assert sandbox.run(ToolCall(name="shell", arguments='{"command": "id -u"}')).output == "65532\n"
        with Client(GATEWAY_SERVICE, master.token) as outside:
            assert sh(outside.connect(chat), "echo relayed") == "relayed\n"
    [policy] = objects("networkpolicy/sandward-none")
    assert policy["spec"]["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert "Egress" in policy["spec"]["policyTypes"] and "egress" not in policy["spec"]


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"workspace": "/usr/share"}, "volume_host_path"),
        ({"policy": {"filesystem": {"read_only": ["/no/such"]}}}, "filesystem.read_only"),
        ({"policy": {"filesystem": {"denied": ["/workspace/.env"]}}}, "filesystem.denied"),
        ({"policy": {"filesystem": {"staged": True}}}, "filesystem.staged"),
        ({"policy": {"network": {"mode": "allowlist"}}}, "network.mode"),
        ({"policy": {"limits": {"processes": 64}}}, "limits.processes"),
        ({"policy": {"isolation": "virtualized"}}, "isolation"),
    ],
)
def test_what_a_pod_cannot_enforce_is_refused(client, chat, options, field):
    with refused(FailedPreconditionError, "POLICY_UNENFORCEABLE", f"{field}: "):
        client.create(chat, **options)


def test_no_network_needs_the_operators_word_and_virtualized_its_runtime_class(new_master):
    settings = {"enforces_network_policy": False, "virtualized_runtime_class": "missing"}
    with new_master({"kubernetes": settings}).client() as client:
        with refused(FailedPreconditionError, "POLICY_UNENFORCEABLE", "enforces_network_policy"):
            client.create("c")
        with refused(FailedPreconditionError, "LAUNCH_FAILED", 'RuntimeClass "missing" not found'):
            client.create("c", policy={"network": {"mode": "open"}, "isolation": "virtualized"})
        assert sh(client.create("c", policy={"network": {"mode": "open"}}), "echo open") == "open\n"


def test_a_pod_that_cannot_start_says_why_and_is_removed(new_master):
    with new_master({"kubernetes": {"image_pull_policy": "Never", "schedule_timeout": 8}}).client() as client:
        for policy, naming in [
            ({"image": "absent:1"}, "ErrImageNeverPull"),
            ({"limits": {"memory": "100TiB"}}, "Insufficient memory"),
        ]:
            with refused(FailedPreconditionError, "LAUNCH_FAILED", naming):
                client.create("c", policy=policy)
            assert naming in client.get("c").reason
            assert not objects(f"pod/sandward-{client.get('c').sandbox_id}")


def test_an_evicted_pod_shows_as_such(client, sandbox, chat):
    name = f"sandward-{sandbox.info.sandbox_id}"
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
    kubectl(
        "create", "--raw", f"/api/v1/namespaces/{SANDBOXES}/pods/{name}/eviction", "-f", "-", input=eviction
    )
    assert "evicted" in reason_of(client, chat)


def test_a_pod_that_runs_out_of_memory_shows_as_such(client, master, chat):
    sandbox = client.create(chat, policy={"limits": {"memory": "128MiB"}})
    with open(f"/proc/{master.agent_pid(sandbox.info.sandbox_id)}/cgroup") as memberships:
        own = dict(line.strip().split(":")[1:] for line in memberships)
    # Leaves no room even for the agent.
    v1, v2 = f"memory{own.get('memory')}/memory.limit_in_bytes", f"{own.get('')}/memory.max"
    process = sandbox.execute("read; head -c 50M /dev/zero > /tmp/f", keep_stdin_open=True)
    Path(f"/sys/fs/cgroup/{v1 if 'memory' in own else v2}").write_text(str(48 * 2**20))
    with contextlib.suppress(SandwardError):
        process.write("\n")
        while True:
            sandbox.files.write("/tmp/more", bytes(2**25))
    assert "out of memory" in reason_of(client, chat)


def test_a_chats_claim_goes_with_its_workspace_and_a_pool_works(new_master):
    master = new_master({"tenants": {"default": {"pools": {"default": 1}}}})
    eventually(lambda: "is ready in its pool" in master.log.read_text(), seconds=60)
    with master.client() as client:
        with client.create("c") as sandbox:
            assert f"sandbox {sandbox.info.sandbox_id} is ready in its pool" in master.log.read_text()
            claim = objects(f"pod/sandward-{sandbox.info.sandbox_id}")[0]["spec"]["volumes"][0]
            sh(sandbox, "echo kept > f; chmod 0 .")
        with client.create("c") as sandbox:
            assert sh(sandbox, "cat f") == "kept\n"
        client.delete_workspace("c")
    eventually(lambda: not objects("pvc", claim["persistentVolumeClaim"]["claimName"]))


def test_a_pod_with_no_record_is_removed(new_master):
    master = new_master()
    with master.client() as client:
        name = f"pod/sandward-{client.create('c').info.sandbox_id}"
    master.kill()
    forget_sandboxes(master)
    master.start()
    eventually(lambda: not objects(name))


def test_the_master_may_do_only_what_it_needs(backend):
    def may(*words):
        return kubectl("auth", "can-i", "--list", "--as", "system:serviceaccount:sandward:master", *words)

    assert "pods" in may() and "pods/exec" not in may() and "pods" not in may("-n", "sandward")
    assert next(line for line in may().splitlines() if line.startswith("secrets")).endswith("[create]")

"""The two deployed masters. These tests kill one, so they run alone."""

import contextlib
import itertools
import json
import os
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandward.client import Client, ResourceExhaustedError, UnavailableError
from tests.support.calls import read_until
from tests.support.certificates import self_signed
from tests.support.cluster import kubectl, objects, pid_of
from tests.support.masters import DeployedMaster
from tests.support.processes import eventually


@pytest.fixture
def replicas():
    def ready():
        pods = objects("pods", "-l", "app=sandward-master", namespace="sandward")
        return all(pod["status"]["containerStatuses"][0]["ready"] for pod in pods) and pods

    return eventually(ready, seconds=120)


@contextlib.contextmanager
def clients_of(replicas, token):
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(Client(f"{pod['status']['podIP']}:7411", token, reconnect_timeout=0))
            for pod in replicas
        ]


@pytest.mark.engine
def test_quotas_hold_under_concurrent_calls_on_both(replicas, scratch):
    def attempt(call):
        try:
            return bool(call())
        except ResourceExhaustedError as error:
            assert int(error.metadata["retry_after"]) > 0
            return error.metadata["quota"]

    with (
        clients_of(replicas, DeployedMaster(scratch, "limited").token) as clients,
        ThreadPoolExecutor(20) as threads,
    ):
        made = threads.map(
            lambda n: attempt(lambda: clients[n % 2].create(str(n), provision_only=True)), range(20)
        )
        assert sorted(map(str, made)) == ["True"] * 3 + ["sandboxes"] * 17
        submitted = threads.map(lambda n: attempt(lambda: clients[n % 2].submit_task("help")), range(20))
        assert sorted(map(str, submitted)) == ["True"] * 5 + ["open_tasks"] * 15


@pytest.mark.engine
def test_killing_one_duplicates_loses_and_interrupts_nothing(replicas, scratch, chat):
    chats, tasks, approved = [f"{chat}-{number}" for number in range(6)], set(), []
    enough, turns = threading.Event(), itertools.count()

    def anywhere(call):
        """On either replica, and again on the other if that one is gone."""

        def once():
            with contextlib.suppress(UnavailableError):
                return [call(clients[next(turns) % 2])]

        return eventually(once, seconds=90)[0]

    def work(chat):
        sandbox = anywhere(lambda client: client.create(chat, request_id=chat))
        for number in itertools.takewhile(lambda _: not enough.is_set(), itertools.count()):
            name = f"{threading.get_ident()}-{number}"
            anywhere(lambda client: client.create(chat, request_id=chat).renew())
            tasks.add(
                anywhere(
                    lambda client, name=name: client.submit_task(
                        "help", chat_id=chats[0], request_id=chat + name
                    )
                ).task_id
            )
            held = sandbox.execute(f"echo {name} >> ran; kill -HUP 99999")
            ticket = held.action.ticket_id or held.next_state().ticket_id
            eventually(
                lambda t=ticket: (
                    t in [each.ticket_id for each in anywhere(lambda c: c.list_tickets(chat_id=chat))]
                )
            )
            anywhere(lambda client, ticket=ticket: client.approve(ticket))
            assert held.wait().outcome == "exited"
            approved.append((chat, name, ticket))
        return sandbox

    with (
        clients_of(replicas, DeployedMaster(scratch, "gated").token) as clients,
        ThreadPoolExecutor(12) as threads,
    ):
        running = clients[0].create(chat).execute(["cat"], keep_stdin_open=True)
        watch = clients[1].watch_tickets()
        held_throughout = clients[0].connect(chat).execute("kill -HUP 99999")
        next(each for each in watch if each.ticket.chat_id == chat)
        workers = [threads.submit(work, each) for each in chats * 2]
        # Late enough for tickets to be in flight, and with more creates to come.
        try:
            eventually(lambda: len(approved) > 20, seconds=120)
            late = threading.Thread(target=anywhere, args=[lambda client: client.create(f"{chat}-late")])
            late.start()
            os.kill(pid_of(replicas[0]), signal.SIGKILL)
            before = len(approved)
            eventually(lambda: {each[0] for each in approved[before + 12 :]} == set(chats), seconds=120)
            late.join()
        finally:
            enough.set()
        sandboxes = [each.result() for each in workers]

        survivor = clients[1]
        running.write("still here\n")
        read_until(running, "still here")
        live = [each for each in survivor.list_sandboxes() if each.chat_id.startswith(chat)]
        assert sorted(each.chat_id for each in live) == [chat, *chats, f"{chat}-late"]
        assert {each.info.sandbox_id for each in sandboxes} == {
            each.sandbox_id for each in live if each.chat_id in chats
        }
        for name, sandbox in zip(chats, sandboxes, strict=False):
            ran = sorted(sandbox.files.read("ran").decode().split())
            assert ran == sorted(each[1] for each in approved if each[0] == name)
        assert tasks == {each.task_id for each in survivor.list_tasks(chat_id=chats[0])[0]} and len(
            tasks
        ) == len(approved)
        unseen = {each[2] for each in approved}
        while unseen:
            unseen.discard(next(watch).ticket.ticket_id)
        survivor.approve(held_throughout.action.ticket_id)
        assert held_throughout.wait().outcome == "exited"
        assert "is taken over" in kubectl("logs", replicas[1]["metadata"]["name"], namespace="sandward")
        assert DeployedMaster(scratch, "gated").cli("audit", "verify").returncode == 0


@pytest.mark.engine
def test_the_kubelet_finds_a_master_and_a_gateway_ready_with_tls_on(scratch):
    certificate, key = self_signed(scratch, "192.0.2.1")
    kubectl("create", "secret", "tls", "tls", f"--cert={certificate}", f"--key={key}", namespace="sandward")
    try:
        for name in ("master", "gateway"):
            spec = objects(f"deployment/{name}", namespace="sandward")[0]["spec"]["template"]["spec"]
            [container] = spec["containers"]
            spec["volumes"].append({"name": "tls", "secret": {"secretName": "tls"}})
            container["volumeMounts"].append({"name": "tls", "mountPath": "/etc/tls"})
            container["env"] += [
                {"name": "SANDWARD_TLS__CERTIFICATE", "value": "/etc/tls/tls.crt"},
                {"name": "SANDWARD_TLS__KEY", "value": "/etc/tls/tls.key"},
            ]
            metadata = {"name": f"{name}-tls", "labels": {"with": "tls"}}
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
            kubectl("create", "-f", "-", input=json.dumps(pod), namespace="sandward")
        kubectl(
            "wait", "--for=condition=Ready", "--timeout=120s", "pods", "-l", "with=tls", namespace="sandward"
        )
        assert "grpcs://" in kubectl("logs", "master-tls", namespace="sandward")
        assert "https://" in kubectl("logs", "gateway-tls", namespace="sandward")
        for pod in objects("pods", "-l", "with=tls", namespace="sandward"):
            if pod["status"]["containerStatuses"][0]["restartCount"]:
                log = kubectl("logs", "--previous", pod["metadata"]["name"], namespace="sandward")
                warnings.warn(f"{pod['metadata']['name']} was restarted after: {log}", stacklevel=1)
    finally:
        kubectl("delete", "pods", "--wait=false", "-l", "with=tls", namespace="sandward")
        kubectl("delete", "secret/tls", namespace="sandward")

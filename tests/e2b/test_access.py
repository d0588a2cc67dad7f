import uuid

import e2b
import grpc
import httpx
import pytest

from sandward.client import PermissionDeniedError
from sandward.master.v1.sandbox_pb2 import CreateKeylessLeaseRequest
from sandward.master.v1.sandbox_pb2_grpc import SandboxServiceStub
from sandward.wire.endpoint import Endpoint


def call(master, sandbox_id, token):
    headers = {"e2b-sandbox-id": sandbox_id, "x-access-token": token}
    return httpx.post(f"{master.e2b_url}/filesystem.Filesystem/Stat", json={"path": "."}, headers=headers)


def test_a_revoked_key_ends_its_calls_its_tokens_and_its_urls(master, client, create):
    key = client.create_key(uuid.uuid4().hex, ["service"])
    kept = create()  # By another key, so that it lives on.
    kept.files.write("file", "secret")
    box = e2b.Sandbox.connect(kept.sandbox_id, api_key=key.token)
    url = box.download_url("file")
    assert httpx.get(url).text == box.files.read("file") == "secret"

    client.revoke_key(key.key_id)
    for attempt in (
        lambda: e2b.Sandbox.create(api_key=key.token),
        box.get_info,
        lambda: box.files.read("file"),
    ):
        with pytest.raises(e2b.AuthenticationException):
            attempt()
    assert httpx.get(url).status_code == 401
    assert kept.files.read("file") == "secret"


def test_another_tenants_sandbox_is_not_found(client, create):
    box, key = create(), client.create_key(uuid.uuid4().hex, ["service"], tenant="other").token
    for attempt in (e2b.Sandbox.connect, e2b.Sandbox.get_info, e2b.Sandbox.get_metrics):
        with pytest.raises(e2b.SandboxException, match=r"not found|404"):
            attempt(box.sandbox_id, api_key=key)
    assert not e2b.Sandbox.kill(box.sandbox_id, api_key=key)
    assert e2b.Sandbox.list(api_key=key).next_items() == [] and box.is_running()


def test_a_sandbox_that_it_did_not_make_is_not_found(sandbox):
    assert not e2b.Sandbox.kill(sandbox.info.sandbox_id)
    sandbox.ping()


def test_only_a_sandboxs_own_access_token_opens_it(master, create):
    box, other = create(), create()
    own = box._envd_access_token
    forged = own[:-1] + ("0" if own[-1] != "0" else "1")
    assert call(master, box.sandbox_id, own).status_code == 200
    for token in ("", forged, other._envd_access_token, master.token):
        assert call(master, box.sandbox_id, token).json()["code"] == "unauthenticated"
    assert call(master, box.sandbox_id, box.traffic_access_token).json()["code"] == "permission_denied"


def test_a_signed_url_is_for_one_path_one_operation_and_a_time(create):
    box = create()
    assert (
        httpx.post(box.upload_url("a b.txt"), files={"file": ("../other", b"sent")}).json()[0]["name"]
        == "a b.txt"
    )
    box.files.write("other", "secret")
    url = box.download_url("a b.txt", use_signature_expiration=100)
    assert (answer := httpx.get(url)).text == "sent" and "attachment" in answer.headers["content-disposition"]
    for refused, why in (
        (httpx.get(url.replace("a%20b.txt", "other")), "invalid signature"),
        (httpx.post(url, content=b"new"), "invalid signature"),
        (httpx.get(url + "0"), "invalid signature"),
        (httpx.get(url.partition("&")[0]), "missing signature"),
        (httpx.get(box.download_url("other", use_signature_expiration=-10)), "already expired"),
    ):
        assert refused.status_code == 401 and why in refused.json()["message"]


def test_the_lease_for_a_signature_reaches_nothing_else(master, create):
    box = create()
    box.files.write_files([{"path": "file", "data": "mine"}, {"path": "other", "data": "secret"}])
    signature = httpx.URL(box.download_url("file")).params["signature"]
    with Endpoint(master.gateway).open(grpc) as channel:
        request = CreateKeylessLeaseRequest(signature=signature, path="file", operation="read")
        lease = SandboxServiceStub(channel).CreateKeylessLease(request)
    with master.client(lease.token) as holder:
        sandbox = holder.connect(lease.chat_id)
        assert sandbox.files.read("/home/user/file") == b"mine"
        for attempt in (
            lambda: sandbox.files.read("/home/user/other"),
            lambda: sandbox.files.write("/home/user/file", "new"),
            lambda: sandbox.files.list_folder(),
            lambda: sandbox.list_actions(),
            lambda: sandbox.execute("true"),
        ):
            with pytest.raises(PermissionDeniedError):
                attempt()


def test_a_user_cannot_take_over_the_end_of_a_signed_path(master, create):
    signature = httpx.URL(create().upload_url("/home/user/notes:read:")).params["signature"]
    asked = {"signature": signature, "path": "/home/user/notes", "operation": "read", "user": ":write:"}
    assert httpx.post(f"{master.url}/api/v1/keylessLeases", json=asked).status_code == 401

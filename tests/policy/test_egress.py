import asyncio
import os
import signal
import ssl
import subprocess
import zipfile

import pytest

from master_service.adapter.egress.proxy import Proxy
from master_service.adapter.egress.routing import Router, Stopped
from master_service.adapter.egress.spool import Spool
from master_service.domain.destinations import Upstream
from sandward.client import FailedPreconditionError, PermissionDeniedError
from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.support.calls import fails, refused, sh
from tests.support.certificates import self_signed
from tests.support.processes import eventually, is_alive, status_number

FETCH = """
import sys, urllib.request
sys.stdout.buffer.write(urllib.request.urlopen(sys.argv[1], *map(str.encode, sys.argv[2:])).read())
"""


def allowing(*hosts):
    return {"network": {"mode": "allowlist", "allow": list(hosts)}}


def fetch(sandbox, *arguments):
    done = sandbox.execute(["python3", "-c", FETCH, *arguments]).wait()
    return done.stderr.decode().splitlines()[-1] if done.exit_code else done.text


def refusals(client, chat):
    return [
        each.details["destination"] for each in client.audit_records(chat_id=chat) if each.kind == "egress"
    ]


def serving_tls(folder):
    certificate, key = self_signed(folder, "127.0.0.2")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    return certificate, context


def add_wheel(folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"print('{name} works')")
        wheel.writestr(
            f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
        )
        wheel.writestr(
            f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{name}-1.0.dist-info/RECORD", "")


@pytest.mark.backends()
@pytest.mark.on_host
def test_only_listed_places_are_reached_and_each_refusal_is_told_and_audited(client, chat, web):
    listed, other = web(), web()
    with client.create(chat, policy=allowing(listed.address)) as sandbox:
        assert fetch(sandbox, f"http://{listed.address}/hello") == "hi\n"
        assert fetch(sandbox, f"http://{listed.address}/", "shout" * 20_000) == "SHOUT" * 20_000
        for scheme in ("http", "https"):
            assert f"{other.address} is not in the policy's network.allow" in fetch(
                sandbox, f"{scheme}://{other.address}/"
            )
        assert fails(sandbox, f"exec 3<>/dev/tcp/{other.address.replace(':', '/')}")
        eventually(lambda: refusals(client, chat))
    assert refusals(client, chat) == [other.address] * 2 and not other.requests


def test_curl_and_git_work_through_it(client, chat, web, scratch, needs):
    certificate, context = serving_tls(scratch)
    server = web(tls=context)
    for words in ("init -q", "add .", "-c user.name=a -c user.email=a commit -qm a", "update-server-info"):
        subprocess.run([needs("git"), *words.split()], cwd=server.folder, check=True)
    with client.create(chat, policy=allowing(server.address)) as sandbox:
        sandbox.files.upload(certificate, "ca.pem")
        assert sh(sandbox, f"curl -fsS --cacert ca.pem https://{server.address}/hello") == "hi\n"
        clone = f"git -c http.sslCAInfo=ca.pem clone -q https://{server.address}/.git copy"
        assert sh(sandbox, f"{clone}; cat copy/hello") == "hi\n"


@pytest.mark.backends("process", "docker")
@pytest.mark.long
def test_it_works_while_the_master_is_away_and_ends_with_its_sandbox(new_master, web):
    master, server = new_master(), web()
    with master.client() as client:
        sandbox = client.create("c", policy=allowing(server.address))
        master.kill()
        assert fetch(sandbox, f"http://{server.address}/hello") == "hi\n"
        assert "403" in fetch(sandbox, "http://127.0.0.3:9/")

    def proxy():
        return int(next(master.home.glob("egress/*/process")).read_text().split()[0])

    with master.start().client() as client:
        assert eventually(lambda: refusals(client, "c")) == ["127.0.0.3:9"]
        os.kill(first := proxy(), signal.SIGKILL)
        eventually(lambda: not is_alive(first))
        client.reconcile()
        assert fetch(sandbox, f"http://{server.address}/hello") == "hi\n"
        second = proxy()
        client.delete("c")
    assert not is_alive(second) and not list(master.home.glob("egress/*"))


@pytest.mark.long
def test_proxies_are_forked_and_outlive_what_forked_them(new_master, web):
    master, server = new_master(), web()
    url = f"http://{server.address}/hello"

    def proxy_of(sandbox):
        return int((master.home / "egress" / sandbox.info.sandbox_id / "process").read_text().split()[0])

    with master.client() as client:
        client.create("first", policy=allowing())
        listed, other = (
            client.create("a", policy=allowing(server.address)),
            client.create("b", policy=allowing()),
        )
        [forker] = {status_number(proxy_of(each), "PPid") for each in (listed, other)}
        assert status_number(forker, "PPid") == master.process.pid
        assert "403" in fetch(other, url)

        os.kill(forker, signal.SIGKILL)
        eventually(lambda: not is_alive(forker))
        assert fetch(listed, url) == "hi\n"
        orphan = proxy_of(listed)
        client.delete("a")
        assert not is_alive(orphan)

        later = client.create("c", policy=allowing(server.address))
        second = status_number(proxy_of(later), "PPid")
        assert second not in (forker, master.process.pid)
        master.kill()
        eventually(lambda: not is_alive(second))
        assert fetch(later, url) == "hi\n"


@pytest.mark.long
def test_a_proxy_starts_though_its_forker_hangs(new_master, web):
    master, server = new_master(), web()
    with master.client() as client:
        second = [client.create(chat, policy=allowing()) for chat in "ab"][1].info.sandbox_id
        forker = status_number((master.home / "egress" / second / "process").read_text().split()[0], "PPid")
        os.kill(forker, signal.SIGSTOP)
        sandbox = client.create("c", policy=allowing(server.address))
        assert fetch(sandbox, f"http://{server.address}/hello") == "hi\n" and not is_alive(forker)


@pytest.mark.backends("process", "docker")
def test_a_secret_is_added_outside_the_sandbox(new_master, web, scratch):
    certificate, context = serving_tls(scratch)
    server = web({"v1/models": "listed\n", "admin": ""}, tls=context)
    upstream = {
        "name": "llm",
        "url": f"https://{server.address}/v1/",
        "header": "Authorization: Bearer ${LLM_KEY}",
    }
    profiles = {
        "llm": {"network": {"mode": "allowlist", "upstreams": [upstream]}, "commands": {"mode": "unchecked"}}
    }
    profiles["unset"] = {
        "network": {"mode": "allowlist", "upstreams": [upstream | {"header": "A: ${UNSET}"}]}
    }
    master = new_master(
        {"tenants": {"default": {"profiles": profiles}}},
        env={"LLM_KEY": "sesame42", "SSL_CERT_FILE": certificate},
    )
    with master.client() as client, client.create("c", policy={"profile": "llm"}) as sandbox:
        base = sh(sandbox, "printf %s $LLM_BASE_URL")
        assert fetch(sandbox, f"{base}/models?a=b") == "listed\n"
        assert "403" in fetch(sandbox, f"{base}/%2e%2e/admin") and "403" in fetch(
            sandbox, f"https://{server.address}/"
        )
        [(path, headers)] = server.requests
        assert (path, headers.get_all("authorization")) == ("/v1/models?a=b", ["Bearer sesame42"])
        assert fails(
            sandbox, "env | grep -q sesam[e]42 || grep -rsq sesam[e]42 /run/egress /proc/[0-9]*/environ"
        )
        assert "sesame42" not in str(sandbox.info) + subprocess.getoutput(
            f"cat {master.log} {master.home}/egress/*/rules"
        )

        stolen = upstream | {"header": "A: ${MASTER_ONLY_SECRET}"}
        with refused(PermissionDeniedError, "POLICY_TOO_WIDE", "only a profile"):
            client.create("d", policy={"profile": "llm", "network": {"upstreams": [stolen]}})
        with refused(FailedPreconditionError, "LAUNCH_FAILED", "UNSET"):
            client.create("d", policy={"profile": "unset"})


@pytest.mark.long
def test_the_coding_profile_keeps_a_venv_for_the_next_sandbox_and_asks_nobody(new_master, web, scratch):
    index, (deps, project) = web(), (scratch / "deps", scratch / "project")
    add_wheel(index.folder / "simple/remote", "remote")
    add_wheel(deps, "cached")
    project.mkdir()
    profiles = {"coding": {"network": {"allow": [index.address]}}}
    master = new_master({"deps_dir": str(deps), "tenants": {"default": {"profiles": profiles}}}, gated=True)
    with master.client() as client:
        sources = f"--trusted-host {index.address} -i http://{index.address}/simple -f /opt/deps"
        with client.create("c", workspace=project, policy={"profile": "coding"}) as sandbox:
            sh(sandbox, f"python3 -m venv .venv && .venv/bin/pip install -q {sources} remote cached")
            client.connect("c", ttl=2)  # The last lease, which runs out.
        eventually(lambda: client.list_sandboxes(show_ended=True)[0].state == Sandbox.STATE_DELETED)
        with client.create("c", workspace=project, policy={"profile": "coding"}) as sandbox:
            assert (
                sh(sandbox, ".venv/bin/python -c 'import remote, cached'") == "remote works\ncached works\n"
            )
        assert not client.list_tickets(show_closed=True) and not list(project.iterdir())


async def outcome(allow, target, *addresses):
    async def resolve(_):
        return list(addresses)

    try:
        return (await Router(allow, [], resolve).route("CONNECT", target)).addresses
    except Stopped as stopped:
        return stopped.status


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "0.0.0.0",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.1.1",
        "169.254.1.1",
        "100.64.0.1",
        "224.0.0.1",
        "::1",
        "::",
        "fe80::1",
        "fd00::1",
        "::ffff:127.0.0.1",
        "64:ff9b::a00:1",
        "2002:a00:1::",
    ],
)
async def test_a_name_may_not_lead_inwards_unless_that_address_is_listed(address):
    assert await outcome(["a.test:443"], "a.test:443", address) == 403
    assert await outcome(["a.test:443"], "a.test:443", address, "8.8.8.8") == ["8.8.8.8"]
    if "ffff" not in address:
        named = f"[{address}]" if ":" in address else address
        assert await outcome(["a.test:443", f"{named}:443"], "a.test:443", address) == [address]
        assert await outcome(["a.test:443", f"{named}:80"], "a.test:443", address) == 403


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        *((each, ["8.8.8.8"]) for each in ("b.a.test:443", "C.B.A.Test.:443", "b.a.test:0443")),
        *(
            (each, 403)
            for each in ("a.test:443", "ba.test:443", "b.a.test:80", "b.a.test.evil:443", "8.8.8.8:443")
        ),
        *(
            (each, 400)
            for each in ("b.a.test", "*.a.test:443", "x@b.a.test:443", "evil/.a.test:443", ".a.test:443")
        ),
    ],
)
async def test_wildcards_stand_for_subdomains_alone(target, expected):
    assert await outcome(["*.a.test:443", "*.8.8.8:443"], target, "8.8.8.8") == expected


async def test_it_dials_what_it_checked_and_names_the_host_that_was_allowed(web, scratch):
    server, answers = web(), [["127.0.0.3"], ["127.0.0.2"]]

    async def resolve(_):
        return answers.pop()

    async def ask(request):
        reader, writer = await asyncio.open_unix_connection(scratch / "proxy")
        writer.write(request.encode())
        answer = await reader.read()
        writer.close()
        return answer

    name = f"a.test:{server.server_port}"
    router = Router([name, server.address], [Upstream("api", f"http://{name}", "A: b")], resolve)
    async with await asyncio.start_unix_server(
        Proxy(router, lambda *_: asyncio.sleep(0)).serve, scratch / "proxy"
    ):
        assert (await ask(f"GET http://{name}/hello HTTP/1.1\r\nHost: other\r\n\r\n")).endswith(b"hi\n")
        assert [headers.get_all("host") for _, headers in server.requests] == [[name]]
        for request, status in [
            (f"GET http://{name}/ HTTP/1.1\r\nHost: a\r\n\r\n", 403),
            ("TRACE /api HTTP/1.1\r\nHost: a\r\n\r\n", 403),
            ("GET /other HTTP/1.1\r\nHost: a\r\n\r\n", 404),
            ("GET ftp://a/ HTTP/1.1\r\nHost: a\r\n\r\n", 400),
            ("\x16\x03\x01 not HTTP\r\n\r\n", 400),
        ]:
            assert (await ask(request)).startswith(b"HTTP/1.1 %d Sandward: " % status)


async def test_a_refusal_that_finds_the_disk_full_is_counted(tmp_path):
    spool = Spool(tmp_path)
    (tmp_path / "draft").symlink_to("/dev/full")
    await spool.add("a.example:443", "not listed")
    (tmp_path / "draft").unlink()
    await spool.add("b.example:443", "not listed")
    assert [each.details["unrecorded_before"] for each in spool.read()] == ["1"]

"""Whatever the input, a parser gives a result or a refusal that can be sent, and lets nothing slip."""

import collections
import contextlib
import re

import pytest

from agent_service.actions.gatekeeper import _verdict_message
from agent_service.gate.offline import OfflineGate
from benchmarks.parsers import ask_proxy, parse_http
from master_service.adapter.egress import proxy
from master_service.adapter.egress.routing import Router, Stopped
from master_service.adapter.grpc.policy_message import policy_from_message, policy_to_message
from master_service.adapter.settings.config import load_config
from master_service.domain.destinations import Upstream
from sandward.gateway.responses import error_json
from sandward.gateway.routes import routes
from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.errors import Refusal, field_refusal
from sandward.wire.policy_file import read_policy
from sandward.wire.status import error_info, status_in, status_of
from tests.fuzz.mutation import mutants
from tests.gate.test_properties import HELD, WRAPPERS
from tests.support.manual import PAGES, blocks

pytestmark = pytest.mark.long

POLICY_JSON = (
    b'{"limits": {"memory": "1G", "cpus": 0.5, "processes": 64}, "tools": ["read"], "network": {"mode":'
    b' "allowlist", "allow": ["[::1]:80"], "upstreams": [{"name": "a", "url": "https://a.example:1/v",'
    b' "header": "K: ${K}"}]}, "entrypoint": {"argv": ["a", 1], "port": 80, "ready_timeout": "5s"}}'
)
JSON_TOKENS = [*b'null true {} [] [[]] " "" , : NaN 0.5 "\\ud800" \\ud800 \\u0000 {"a":1} "values":'.split()]
YAML_TOKENS = [
    *(each + b" " for each in b"&a *a <<: ? - | > ! ~ = .nan .inf 2024-13-45 --- %YAML".split()),
    *(
        b"!!%b " % each
        for each in b"int float bool timestamp binary set omap pairs map str python/name:x".split()
    ),
    *JSON_TOKENS,
]


@contextlib.contextmanager
def tallied(tally, case):
    try:
        yield
        tally["taken"] += 1
    except Refusal as refusal:
        tally["refused"] += 1
        status = status_of(refusal)
        assert status.message and status.ByteSize() < 8192 and error_json(status), case
    except Exception as error:
        error.add_note(f"for {case!r:.2000}")
        raise


@pytest.fixture
def tally():
    """Mutants that were all refused would show nothing."""
    yield (counts := collections.Counter())
    assert min(counts["taken"], counts["refused"]) > counts.total() / 20, counts


def test_the_gate_has_a_verdict_for_any_command(tmp_path):
    samples = [wrap(command, 0).encode() for command in HELD for wrap in WRAPPERS]
    samples += [
        b'python3 -c \'import os, shutil as s; s.rmtree(os.path.join(f"{1}", *"ab"), **{})\'',
        b"sed -i -e '1,3{s/a/b/w out}' f | awk '{print > $1}' | xargs -I{} -n1 cp -t {} x",
        b"printf '%5s %*d\\x41\\101' a 1 2 | psql -c 'drop /* */ table \"t\"' ${a:1:2} {1..9..2} $'\\U1F600'",
        b"find . -maxdepth 1 \\( -name '[a-c]*' \\) -exec tar -C {} -xf ../[z-a]? \\;",
        b"shift 2; declare -a x=(1); cd -; read -r y < f; timeout -s 9 1.5 nice -n 1 dd of=x bs=1",
    ] * 40
    tokens = (
        b"' \" ` $( ${ ) } [ ] < > << <<< | & ; \\ # ! * = ~ - -- % $(( {1..99999} \\U7fffffff eval".split()
    )
    gate, decisions = OfflineGate(Policy(), "", str(tmp_path)), collections.Counter()
    for case in mutants(samples, tokens, 4000):
        with tallied(collections.Counter(), case):
            verdict = gate.judge(case.decode(errors="replace"))
            assert _verdict_message(verdict).SerializeToString()
        decisions[verdict.decision] += 1
    assert min(decisions["ask"], decisions["allow"]) > 1000


def test_a_policy_file_is_taken_in_its_normal_form_or_refused(tmp_path, tally):
    samples = [POLICY_JSON, blocks("docs/policy.md", "yaml")[0].encode()]
    for case in mutants(samples, YAML_TOKENS, 2500):
        (tmp_path / "p").write_bytes(case)
        with tallied(tally, case):
            policy = policy_from_message(read_policy(tmp_path / "p")).checked()
            assert policy_from_message(policy_to_message(policy)).checked() == policy


def test_a_config_file_is_taken_or_refused(tmp_path, tally):
    pages = (each for page in PAGES for each in blocks(page, "yaml"))
    samples = [each.encode() for each in pages if re.match("tenants|listen|escalation|docker", each)]
    for case in mutants(samples, YAML_TOKENS, 600):
        (tmp_path / "c").write_bytes(case)
        with tallied(tally, case):
            load_config(tmp_path / "c").domain_tenants()


async def test_a_request_to_the_gateway_becomes_a_message_or_is_refused(tally):
    samples = [
        *(f"{each.verb} {re.sub('{[^}]+}', 'a%2Fb', each.template)}? {{}}".encode() for each in routes()),
        *[
            b'POST /api/v1/create?ttl=30s {"chat_id": "c", "policy": %b}' % POLICY_JSON,
            b'POST /api/v1/tasks?max_attempts=2 {"input": {"a": [1, null, "b"]}, "humanTimeout": "1.5s"}',
            b'POST /api/v1/sandboxes/c/actions:run?command.terminal.rows=3 {"command": {"env": {"A": "b"},'
            b' "stdin": "aGk=", "argv": ["a"]}}',
            b"GET /api/v1/tasks?states=STATE_FAILED&states=1&page_size=5&chat_id=%D1%8F {}",
            b'POST /api/v1/keys?roles=1 {"name": "n", "roles": ["ROLE_ADMIN"]}',
        ]
        * 30,
    ]
    tokens = [
        *JSON_TOKENS,
        *b"% %ff %00 %2e / // : ? & = . input.struct_value.fields= policy.tools= ttl.nanos=".split(),
    ]
    for case in mutants(samples, tokens, 6000):
        verb, target, body = (*case.split(b" ", 2), b"", b"")[:3]
        path, _, query = target.partition(b"?")
        with tallied(tally, case):
            (await parse_http(verb.decode("latin-1"), path, query, body)).SerializeToString()


async def test_the_proxy_dials_only_what_is_listed(monkeypatch):
    dialled, statuses = set(), collections.Counter()

    async def connect(route):
        dialled.add((route.destination, *route.addresses))
        assert not route.upstream or re.fullmatch(r"/v1([/?].*)?", route.target)
        raise Stopped(502, "the test dials nothing")

    async def resolve(host):
        return ["127.0.0.9" if "inner" in host else "8.8.8.8"]

    monkeypatch.setattr(proxy, "_connect", connect)
    upstream = Upstream("api", "https://api.example/v1", "Key: secret")
    router = Router(["a.example:443", "a.example:80", "*.b.example:443"], [upstream], resolve)
    targets = (
        *(
            b"CONNECT " + each
            for each in (b"a.example:443", b"inner.b.example:443", b"[::1]:443", b"c.example:443")
        ),
        *(b"GET " + each for each in (b"http://a.example/p?q", b"/api/chat", b"http://127.0.0.1:3128/api")),
    )
    samples = [each + b" HTTP/1.1\r\nHost: a.example\r\nContent-Length: 0\r\n\r\n" for each in targets]
    tokens = (
        b"@ # ? / \\ . .. %2e : :0 :65536 [ ] * %00 c.example .b.example 0x7f.1 Transfer-Encoding:".split()
    )
    for case in mutants(samples, tokens, 3000):
        answer = await ask_proxy(router, [case])
        assert b"secret" not in answer and (answer.startswith(b"HTTP/1.1 ") or not case), case
        statuses[answer[9:12]] += 1
    listed = r"a\.example:(443|80)|api\.example:443|[\w.-]+\.b\.example:443"
    assert all(re.fullmatch(listed, place) and address == "8.8.8.8" for place, address in dialled), dialled
    assert statuses.keys() >= {b"400", b"403", b"404", b"502"}


def test_any_status_trailer_can_be_read():
    sample = status_of(field_refusal("path", "is wrong")).SerializeToString()
    reasons = {
        error_info(status_in([("grpc-status-details-bin", each)]))[0] for each in mutants([sample], [], 500)
    }
    assert reasons >= {"", "INVALID_FIELD"}

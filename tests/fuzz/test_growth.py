"""Work is counted in calls, not seconds; benchmarks/parsers.py times the same jobs."""

import itertools
import resource
import subprocess
import sys
import threading
import tracemalloc

import pytest

from benchmarks.parsers import JOBS
from tests.support.masters import CHECKOUT

OVERSIZED = {
    "a file that never ends": ("read_policy(Path('/dev/zero'))", "larger than"),
    "deep nesting": ("policy('a: ' + '[' * 500_000)", "nested"),
    "a long list": ("policy('tools: [' + 'a,' * 500_000 + ']')", "values"),
    "aliases that multiply": (
        "policy('0: &0 [a]\\n' + ''.join(f'{n + 1}: &{n + 1} [*{n}, *{n}]\\n' for n in range(99)))",
        "aliases",
    ),
    "aliases of a long text": ("policy('tools: [&a ' + 'x' * 500_000 + ', *a' * 9000 + ']')", "aliases"),
    "an alias of itself": ("policy('tools: &a [*a]')", "alias"),
    "a large body": ("http(body=b' ' * 2**26)", "at most"),
    "many values": ("http(body=b'{\"input\": [' + b'0,' * 3_000_000 + b'0]}')", "at most"),
    "a deep body": ("http(body=b'[' * 6_000_000)", "not JSON"),
    "a deep input": ("http(body=b'{\"input\":' + b'[' * 500 + b']' * 500 + b'}')", "deep"),
    "many fields": ("http(query=b'a=1&' * 1_000_000)", "at most 1000"),
    "an endless head": (
        "print(asyncio.run(ask_proxy(Router([], []), [b'GET /', *[b'a' * 2**16] * 2**14])))",
        "too long",
    ),
}
PROGRAM = """
from benchmarks.parsers import *
from sandward.wire.errors import Refusal

def policy(text):
    Path("file").write_text(text)
    policy_from_message(read_policy(Path("file"))).checked()

def http(query=b"", body=b""):
    asyncio.run(parse_http("POST", b"/api/v1/tasks", query, body))

try:
    %s
except Refusal as refusal:
    print(str(refusal)[:300])
"""


def cost(job):
    """Of a job that hasn't run yet: a thread that it had started before would not be watched."""
    calls = itertools.count()
    tracemalloc.start()
    for watch in (sys.setprofile, threading.setprofile):
        watch(lambda *_: next(calls))
    try:
        job()
        return next(calls), tracemalloc.get_traced_memory()[1]
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
        tracemalloc.stop()


@pytest.mark.long
@pytest.mark.parametrize("job", JOBS)
def test_ten_times_the_input_takes_about_ten_times_the_work_and_memory(job, tmp_path_factory):
    job(tmp_path_factory.mktemp("job"), 1)()  # What is loaded at first use doesn't count.
    usual, large = (cost(job(tmp_path_factory.mktemp("job"), scale)) for scale in (1, 10))
    assert 2 < large[0] / usual[0] < 12 and large[1] / usual[1] < 12, (usual, large)


@pytest.mark.long
@pytest.mark.parametrize("name", OVERSIZED)
def test_input_past_a_limit_is_refused_under_caps_on_memory_and_processor_time(name, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    statement, naming = OVERSIZED[name]
    argv = [sys.executable, "-c", f"import sys; sys.path.append({str(CHECKOUT)!r})\n{PROGRAM % statement}"]
    done = subprocess.run(argv, cwd=tmp_path, preexec_fn=cap, capture_output=True, text=True)
    assert done.returncode == 0 and naming in done.stdout, (done.returncode, done.stdout, done.stderr[-500:])

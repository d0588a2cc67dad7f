"""The SDK ships no conformance suite, so these cover the session's contract too."""

import asyncio
import io
import json
import tarfile
import urllib.request
from pathlib import Path

import pytest
from agents import RunConfig, Runner
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig, errors
from agents.sandbox.entries import Dir, File, LocalDir
from agents.sandbox.manifest import Environment
from agents.sandbox.snapshot import LocalSnapshotSpec
from agents.testing.model import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseCustomToolCall

from sandward.frameworks.openai_agents import SandwardSandboxClient, SandwardSandboxOptions
from tests.frameworks.conftest import ASKING, COMMENT, HELD, outlast_a_lease, run_example
from tests.support.masters import CHECKOUT

pytestmark = pytest.mark.usefixtures("nothing_is_left")


def calling(*calls):
    steps = [
        ResponseCustomToolCall(type="custom_tool_call", name="apply_patch", input=each, call_id=str(index))
        if isinstance(each, str)
        else function_call("exec_command", each, call_id=str(index))
        for index, each in enumerate(calls)
    ]
    return ScriptedModel([*([each] for each in steps), [assistant_message("done")]])


def results(model):
    return [each["output"] for each in model.calls[-1].input if each.get("type", "").endswith("_output")]


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch\n"])


async def run(model, manifest=None, **settings):
    config = RunConfig(sandbox=SandboxRunConfig(client=SandwardSandboxClient(**settings), manifest=manifest))
    await Runner.run(SandboxAgent(name="agent", model=model), "go", run_config=config)
    return results(model)


@pytest.fixture
async def session(environment, nothing_is_left):
    sandboxes = SandwardSandboxClient()
    session = await sandboxes.create(
        manifest=Manifest(environment=Environment(value={"GREETING": "hello"})),
        options=SandwardSandboxOptions(exposed_ports=(8000,)),
    )
    async with session:
        yield session
    await sandboxes.delete(session)


async def test_the_example(nobody_is_asked):
    model = calling(
        patch("*** Add File: a.py", "+print(6 * 6)"),
        patch("*** Update File: a.py", "*** Move to: b.py", "@@", "-print(6 * 6)", "+print(6 * 7)"),
        {"cmd": "python3 b.py"},
        patch("*** Delete File: b.py"),
        {"cmd": "ls | wc -l"},
    )
    assert await run_example("with_openai_agents.py")["solve"](model, "go") == "done"
    assert [each.split()[-1] for each in results(model)[2::2]] == ["42", "0"]


async def test_a_manifests_project_is_tested(nobody_is_asked, monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    manifest = Manifest(entries={"project": LocalDir(src=Path("examples/textstats"))})
    (output,) = await run(calling({"cmd": "python3 -m unittest", "workdir": "project"}), manifest)
    assert "Ran 3 tests" in output


async def test_a_start_that_fails_leaves_nothing():
    with pytest.raises(errors.LocalDirReadError):
        await run(calling(), Manifest(entries={"project": LocalDir(src=Path("missing"))}))


async def test_a_held_command_waits_past_its_yield_and_a_rejection_reaches_the_model(client, operator):
    operator(COMMENT, None, meanwhile=lambda ticket: outlast_a_lease(client, ticket.chat_id))
    model = calling(*[{"cmd": f"{HELD} && ls", "yield_time_ms": 1000}] * 2)
    rejected, approved = await run(model, policy=ASKING, ttl=1)
    assert COMMENT in rejected and "code 126" in rejected
    assert "code 0" in approved and approved.endswith("released\n")


async def test_a_rejected_patch_reaches_the_model(operator):
    operator(COMMENT)
    policy = {"commands": {"rules": [{"match": "rm", "decision": "ask"}]}}
    manifest = Manifest(entries={"a": File(content=b"a")})
    (output,) = await run(calling(patch("*** Delete File: a")), manifest, policy=policy)
    assert COMMENT in output


async def test_commands_and_files(session):
    done = await session.exec("echo $GREETING; pwd >&2; exit 3")
    assert (done.stdout, done.stderr, done.exit_code) == (b"hello\n", b"/workspace\n", 3)
    with pytest.raises(errors.ExecTimeoutError):
        await session.exec("sleep 60", timeout=0.1)
    await session.write(Path("deep/data"), io.BytesIO(bytes(range(256))))
    assert (await session.read(Path("deep/data"))).read() == bytes(range(256))
    assert await session.read_bounded(Path("deep/data"), max_bytes=2) == b"\0\1"
    assert [each.path for each in await session.ls("deep")] == ["/workspace/deep/data"]
    with pytest.raises(errors.WorkspaceReadNotFoundError):
        await session.read(Path("missing"))
    await session.exec("ln -s /etc out")
    with pytest.raises(errors.InvalidManifestPathError):
        await session.read(Path("out/passwd"))


async def test_a_terminal_is_typed_into_and_a_long_command_is_polled(session):
    asking = await session.pty_exec_start("read name; echo got $name; exit 4", tty=True, yield_time_s=0)
    answered = await session.pty_write_stdin(session_id=asking.process_id, chars="it\n", yield_time_s=20)
    assert (answered.process_id, answered.exit_code) == (None, 4) and b"got it" in answered.output
    with pytest.raises(errors.PtySessionNotFoundError):
        await session.pty_write_stdin(session_id=asking.process_id, chars="")

    begun = await session.pty_exec_start(
        "echo 1; until [ -e go ]; do sleep 0.05; done; echo 2", yield_time_s=0
    )
    with pytest.raises(RuntimeError, match="stdin is not available"):
        await session.pty_write_stdin(session_id=begun.process_id, chars="x")
    await session.exec("touch go")
    ended = await session.pty_write_stdin(session_id=begun.process_id, chars="")
    assert (begun.output + ended.output, ended.exit_code) == (b"1\n2\n", 0)


async def test_a_port_is_reached(session):
    await session.pty_exec_start("echo served > page; python3 -m http.server -b 127.0.0.1", yield_time_s=0)
    await session.exec("until curl -s 127.0.0.1:8000; do sleep 0.05; done", timeout=30)
    url = (await session.resolve_exposed_port(8000)).url_for("http") + "page"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert (await asyncio.to_thread(opener.open, url)).read() == b"served\n"


async def test_an_archive_that_leads_out_is_refused(session):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        tar.addfile(tarfile.TarInfo("../chat/planted"))
    with pytest.raises(errors.WorkspaceArchiveWriteError):
        await session.hydrate_workspace(io.BytesIO(archive.getvalue()))


@pytest.mark.parametrize("snapshot, deleted", [(True, True), (True, False), (False, False)])
async def test_a_saved_state_is_resumed(master, tmp_path, nobody_is_asked, snapshot, deleted):
    sandboxes = SandwardSandboxClient(token=master.service_key)
    manifest = Manifest(entries={"notes": File(content=b"first\n"), "cache": Dir(ephemeral=True)})
    spec = LocalSnapshotSpec(base_path=tmp_path) if snapshot else None
    async with await sandboxes.create(manifest=manifest, snapshot=spec) as first:
        await first.exec("echo changed > notes; chmod 700 notes; ln -s /bin/sh link; touch cache/junk")
    assert not await first.running()
    saved = json.dumps(sandboxes.serialize_session_state(first.state))
    assert master.service_key not in saved
    if deleted:
        await sandboxes.delete(first)
    async with await sandboxes.resume(sandboxes.deserialize_session_state(json.loads(saved))) as second:
        assert await second.running()
        found = await second.exec("cat notes; stat -c %a notes; readlink link; ls cache")
    await sandboxes.delete(second)
    assert found.stdout == b"changed\n700\n/bin/sh\n" + b"junk\n" * (not snapshot)

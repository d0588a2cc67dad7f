"""A workspace at its host path, and `copy_on_write` folders."""

import json
import subprocess

import pytest

from sandward.client import FailedPreconditionError, InvalidArgumentError, PermissionDeniedError
from tests.support.calls import fails, refused, sh
from tests.support.masters import Master

AT_HOST_PATH = {"workspace_path": "host"}


@pytest.fixture(params=["own user", "ordinary user"])
def host(request, master, shared_master, backend):
    return master if request.param == "own user" else shared_master(backend, ordinary_user=True)


@pytest.fixture
def client(host):
    with host.client() as connected:
        yield connected


@pytest.fixture
def work(host, scratch):
    for name in ("work/conf/keys", "cache/old"):
        (scratch / name).mkdir(parents=True)
    for name in ("work/.env", "work/conf/keys/id", "work/conf/kept", "cache/old/entry", "beside"):
        (scratch / name).write_text("text")
    return host.give(scratch) / "work"


@pytest.mark.backends("process", "docker")
def test_the_folder_is_at_both_paths_under_the_same_restrictions(client, chat, work):
    restrictions = {"denied": ["/workspace/.env"], "read_only": [f"{work}/conf/keys"]}
    with client.create(chat, workspace=work, policy={"filesystem": AT_HOST_PATH | restrictions}) as sandbox:
        assert sh(sandbox, "pwd") == sh(sandbox, "pwd", shell="s") == f"{work}\n"
        assert sh(sandbox, "pwd", cwd="conf") == f"{work}/conf\n"
        sandbox.files.write("sent", "x")
        assert sh(sandbox, f"cat /workspace/sent {work}/sent") == "xx"
        for root in ("/workspace", work):
            for attempt in ("cat .env", "touch conf/keys/new", "mv conf moved", "cat ../beside"):
                assert fails(sandbox, f"cd {root} && {attempt}"), (root, attempt)
    assert (work / "sent").read_text() == "x"


@pytest.mark.parametrize("staged", [False, True])
def test_a_venv_works_on_the_side_where_it_was_not_made(client, chat, work, staged):
    venv = ["/usr/bin/python3", "-m", "venv", "--without-pip"]
    subprocess.run([*venv, work / "outside"], check=True)
    (work / "outside/bin/tool").write_text(f"#!{work}/outside/bin/python\nimport sys; print(sys.prefix)")
    (work / "outside/bin/tool").chmod(0o755)
    policy = {"filesystem": AT_HOST_PATH | {"staged": staged}}
    with client.create(chat, workspace=work, policy=policy) as sandbox:
        assert sh(sandbox, "outside/bin/tool") == f"{work}/outside\n"
        sh(sandbox, f"{' '.join(venv)} inside")
    assert (work / "inside").exists() != staged
    if not staged:
        asked = subprocess.run(
            ["bash", "-c", ". inside/bin/activate; which python"], cwd=work, capture_output=True
        )
        assert asked.stdout.decode() == f"{work}/inside/bin/python\n"


def test_a_kept_workspace_does_not_show_where_it_is_kept(client, chat):
    with client.create(chat, policy={"filesystem": AT_HOST_PATH}) as sandbox:
        assert sh(sandbox, "pwd -P") == "/workspace\n"


def test_a_path_that_the_sandbox_needs_is_refused(client, chat, work):
    with refused(PermissionDeniedError, "PATH_FORBIDDEN", "policy.filesystem.workspace_path"):
        client.create(chat, workspace="/usr", policy={"filesystem": AT_HOST_PATH})
    covered = AT_HOST_PATH | {"read_only": [str(work.parent)], "denied": [str(work)]}
    with refused(InvalidArgumentError, "INVALID_POLICY", "which is denied"):
        client.create(chat, workspace=work / "conf", policy={"filesystem": covered})


@pytest.mark.long
def test_the_gate_guards_the_folder_by_either_path(shared_master, chat, scratch):
    (scratch / "kept").write_text("text")
    (scratch / "policy.yaml").write_text("filesystem: {workspace_path: host}\ncommands: {mode: guarded}")
    commands = [f"rm {root}kept" for root in ("", "/workspace/", f"{scratch}/")] + [f"touch {scratch}/new"]
    options = ("--workspace", scratch, "--policy", scratch / "policy.yaml")
    master = shared_master("process")
    assert [master.cli("run", *options, "-c", each).returncode for each in commands] == [126, 126, 126, 0]
    lines = "".join(json.dumps({"command": each}) + "\n" for each in commands).encode()
    answers = master.cli("check", *options, input=lines).stdout.splitlines()
    assert [json.loads(each)["decision"] for each in answers] == ["ask", "ask", "ask", "allow"]


def test_writes_to_a_copied_folder_last_with_the_chat_and_never_reach_the_host(client, chat, work):
    cache = work.parent / "cache"
    policy = {"filesystem": {"copy_on_write": [str(cache)]}, "commands": {"mode": "guarded"}}
    with client.create(chat, policy=policy) as sandbox:
        script = f"cd {cache}; cat old/entry; rm -r old; echo new > made; touch {work.parent}/lock; ls .."
        assert sh(sandbox, script) == "textcache\nlock\n"
    with client.create(chat, policy=policy) as sandbox:
        assert sh(sandbox, f"ls {cache}") == "made\n"
    with client.create(f"{chat}-other", policy=policy) as sandbox:
        assert sh(sandbox, f"ls {cache}") == "old\n"
    assert sorted(each.name for each in cache.rglob("*")) == ["entry", "old"]
    assert not (work.parent / "lock").exists()


def test_a_link_left_in_a_copy_does_not_lead_a_later_mount_astray(client, chat, work):
    cache = work.parent / "cache"
    with client.create(chat, policy={"filesystem": {"copy_on_write": [str(cache)]}}) as sandbox:
        sh(sandbox, f"cd {cache}; rm -r old; ln -s /workspace old")
    with refused(FailedPreconditionError, "CHANGES_PENDING", f"{cache}/old/entry"):
        client.create(
            chat, policy={"filesystem": {"copy_on_write": [str(cache)], "denied": [f"{cache}/old/entry"]}}
        )


def test_a_copy_counts_towards_the_disk_limit(scratch):
    (scratch / "cache").mkdir()
    (scratch / "policy.yaml").write_text(
        f"filesystem: {{copy_on_write: [{scratch}/cache]}}\nlimits: {{disk: 2MiB}}"
    )
    script = f"head -c 20M /dev/zero > {scratch}/cache/large; sleep 100"
    assert (
        b"limits.disk" in Master(scratch).cli("run", "--policy", scratch / "policy.yaml", "-c", script).stderr
    )


def test_a_copy_is_refused_where_it_would_not_hold(client, chat, work):
    cache = str(work.parent / "cache")
    for filesystem in (
        {"copy_on_write": [f"{work}/conf"]},
        {"copy_on_write": [cache, f"{cache}/old"]},
        {"copy_on_write": [f"{cache}/old"], "read_write": [cache]},
    ):
        with refused(InvalidArgumentError, "INVALID_POLICY", "which is writable too"):
            client.create(chat, workspace=work, policy={"filesystem": filesystem})
    with refused(PermissionDeniedError, "PATH_FORBIDDEN", "what its agent loads"):
        client.create(chat, policy={"filesystem": {"copy_on_write": ["/usr"]}})
    with refused(InvalidArgumentError, "INVALID_HOST_PATH", "is not a folder"):
        client.create(chat, policy={"filesystem": {"copy_on_write": [f"{cache}/old/entry"]}})


@pytest.mark.long
def test_a_service_may_only_narrow_them(new_master, scratch):
    names = read, copied, written = [str(scratch / each) for each in ("read", "copied", "written")]
    for name in names:
        subprocess.run(["mkdir", name], check=True)
    granted = {"read_only": [read], "copy_on_write": [copied], "read_write": [written]}
    master = new_master({"tenants": {"default": {"profiles": {"default": {"filesystem": granted}}}}})
    with master.client(f"service:{master.token}") as service:
        narrower = {"read_only": [read, copied], "copy_on_write": [written], "read_write": []}
        assert not service.explain_policy({"filesystem": narrower}).HasField("refusal")
        for field, wider in (
            ("copy_on_write", {"copy_on_write": [read], "read_only": []}),
            ("read_write", {"read_write": [copied], "copy_on_write": []}),
            ("workspace_path", AT_HOST_PATH),
        ):
            with refused(PermissionDeniedError, "POLICY_TOO_WIDE", f"policy.filesystem.{field}"):
                service.create("c", policy={"filesystem": wider})

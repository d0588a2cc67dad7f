"""A sandbox on a stored image: what it sees, and who it is."""

import os
import subprocess
import time

import pytest

from sandward.agent.v1.agent_pb2 import ToolCall
from sandward.client import FailedPreconditionError, InvalidArgumentError
from tests.images.conftest import WRITABLE, writable
from tests.support.calls import fails, read_until, refused, sh
from tests.support.images import busybox, entry, folder, layer, link

READ_ONLY = {"backend": "process", "image": "small"}


@pytest.fixture
def client(host):
    with host.client() as connected:
        yield connected


@pytest.fixture
def sandbox(client, chat):
    with client.create(chat, policy=WRITABLE) as created:
        yield created


def test_an_image_is_read_only_unless_the_policy_says_otherwise(client, chat):
    with client.create(chat, policy=READ_ONLY) as sandbox:
        assert (
            sh(sandbox, "echo $A $USER $HOME; id -un; cat /srv/current/deep/one; touch /tmp/a a")
            == "b sandbox /chat\nsandbox\n1\n"
        )
        assert (
            fails(sandbox, "touch /a")
            and fails(sandbox, "touch /etc/motd")
            and fails(sandbox, "test -e /usr/bin/sudo")
        )
        with refused(FailedPreconditionError, "POLICY_UNENFORCEABLE", "writable_root"):
            sandbox.execute("id", user="root")
    with refused(FailedPreconditionError, "POLICY_UNENFORCEABLE", "policy.filesystem.writable_root"):
        client.create(chat, policy={"filesystem": {"writable_root": True}})


@pytest.mark.parametrize("root", [False, True])
@pytest.mark.parametrize(
    ("user", "ids"),
    [("app", "70 71"), ("70:5", "70 5"), ("4321", "4321 4321"), ("root", "0 0"), ("70:0", "70 0")],
)
@pytest.mark.long
def test_an_images_user_is_honoured(client, chat, layout, user, ids, root):
    accounts = layer(entry("etc/passwd", b"app:x:70:71::/srv:/bin/sh"), folder("srv"))
    name = client.pull_image(layout.add("1", busybox(), accounts, User=user)).name
    with client.create(chat, policy=writable(writable_root=root) | {"image": name}) as sandbox:
        assert sh(sandbox, "touch made; echo $(id -u) $(id -g); stat -c '%u %g' made") == f"{ids}\n" * 2
        assert sh(sandbox, "echo $HOME") == (
            {"7": "/srv\n", "0": "/root\n"}.get(ids[0], "/chat\n") if root else "/chat\n"
        )


def test_a_user_that_the_image_lacks_is_named(client, layout):
    with refused(FailedPreconditionError, "IMAGE_UNSUITABLE", "its USER, 'ghost'"):
        client.pull_image(layout.add("1", busybox(), User="ghost"))


def test_without_bash_a_program_runs_and_a_script_says_what_is_missing(client, chat, layout):
    name = client.pull_image(layout.add("1", busybox(with_bash=False))).name
    with client.create(chat, policy=WRITABLE | {"image": name, "commands": {"mode": "guarded"}}) as sandbox:
        assert sh(sandbox, ["sudo", "sh", "-c", "id -u; echo $SHELL"]) == "0\n/bin/sh\n"
        for options in ({}, {"shell": "s"}, {"terminal": (24, 80)}):
            done = sandbox.execute("echo a", **options).wait()
            assert done.exit_code == 127 and "the image has no bash" in done.action.result.message


def test_the_layer_is_the_chats_own_and_outlasts_its_sandbox(client, sandbox, chat):
    look = "cat /etc/motd /locked/new; ls /srv; true"
    sh(sandbox, "echo mine | tee /etc/motd /locked/new; mv /srv/app /srv/moved; rm /srv/current")
    with client.create(f"{chat}-other", policy=WRITABLE) as other:
        assert sh(other, look) == "hello\napp\ncurrent\n"
    client.stop(chat)
    client.start(chat)
    assert sh(client.connect(chat), look) == "mine\nmine\nmoved\n"
    client.delete(chat)
    with client.create(chat, policy=READ_ONLY) as plain:
        assert sh(plain, "cat /etc/motd") == "hello\n"
    with client.create(chat, policy=WRITABLE) as again:
        assert sh(again, look) == "mine\nmine\nmoved\n"


def test_the_layer_counts_towards_the_disk_limit(client, chat):
    sandbox = client.create(chat, policy=WRITABLE | {"limits": {"disk": "16MiB"}})
    sh(sandbox, "head -c 4000000 /dev/urandom > /small")
    sandbox.execute("head -c 60000000 /dev/urandom > /large; sleep 100")
    while not (reason := client.get(chat).reason):
        time.sleep(0.05)
    assert "limits.disk" in reason


def test_root_is_shown_and_grants_nothing(host, sandbox):
    assert sh(sandbox, "id -un; echo $HOME") == "user\n/chat\n"
    script = (
        "id -u; echo $HOME $USER; touch /f /workspace/f; chown 5:5 /f; chmod 4755 /f; mknod /d c 1 3; stat "
        "-c '%u %a' /f"
    )
    for shown in (sh(sandbox, script, user="root"), sh(sandbox, ["sudo", "bash", "-ec", script])):
        assert shown == "0\n/root root\n0 755\n"
    assert (
        fails(sandbox, "test -e /d")
        and fails(sandbox, "chown 5 /f")
        and fails(sandbox, "sudo chmod u+s /workspace/f")
    )
    assert sh(sandbox, "sudo grep ^Cap /proc/self/status | cut -f2 | uniq") == "0" * 16 + "\n"
    made = next(host.home.glob("chats/*/roots/*/f")).stat()
    assert (made.st_uid, made.st_mode & 0o7777) == (host.home.stat().st_uid, 0o755)


def test_any_user_of_the_root_can_be_shown(sandbox):
    sh(sandbox, "echo bob:x:77:78::/srv:/bin/sh >> /etc/passwd")
    assert (
        sh(sandbox, "id -un; sudo -u app id -un; sudo -u '#5' -g app id -g", user="bob") == "bob\napp\n71\n"
    )
    assert sh(sandbox, "id -un", user="user") == "user\n"
    assert sh(sandbox, "id -un", user="root", shell="s") == sh(sandbox, "id -un", shell="s") == "root\n"
    assert "another user's" in sandbox.execute("id", user="app", shell="s").wait().action.result.message
    with refused(InvalidArgumentError, "INVALID_FIELD", "no user 'ghost'"):
        sandbox.execute("id", user="ghost")
    assert b"sudo: the sandbox has no user 'ghost'" in sandbox.execute("sudo -u ghost id").wait().stderr


@pytest.mark.long
def test_sudo_passes_on_what_a_program_expects(sandbox):
    for script, expected in {
        "echo in | sudo tee /etc/new | cat - /etc/new": "in\nin\n",
        "cd /srv; umask 077; X=1 sudo Y=2 sh -c 'pwd; umask; echo $X$Y $SUDO_USER'": "/srv\n0077\n12 user\n",
        "sudo -E sh -c 'echo $HOME'; sudo -nHE --preserve-env=A -- sh -c 'echo $HOME'": "/chat\n/root\n",
        "sudo -i pwd; sudo -s echo 'a  b;' '$USER'; sudo -v; sudo -n true": "/root\na  b; root\n",
        "sudo sh -c 'exit 7'; echo $?; sudo absent 2>&1; echo $?": "7\nsudo: absent: command not found\n1\n",
        "mkfifo p; sudo sh -c 'trap \"echo 1\" TERM; echo >p; sleep 99' & read <p; kill $!; wait": "1\n",
        "sudo printf %s $'\\xff' | od -An -tx1; for n in $(seq 8); do sudo true & done; wait": " ff\n",
        "mkfifo b; sudo -b sh -c 'id -u >b'; cat b": "0\n",
        "mkdir g; cd g; rmdir ../g; sudo true 2>&1 | grep -c 'has been deleted'; sudo -i pwd": "1\n/root\n",
    }.items():
        assert sh(sandbox, script) == expected, script


def test_what_sudo_starts_is_its_actions(sandbox):
    assert sandbox.execute("sudo setsid sleep 987", timeout=1).wait().outcome == "timed_out"
    assert fails(sandbox, "ps | grep 'slee[p] 987'")


def test_sudo_at_a_terminal_gives_a_shell_with_job_control(sandbox):
    process = sandbox.execute("sudo -s; echo back $?", terminal=(30, 100))
    process.write(b"stty size; echo $(id -u)-ready; sleep 99\n")
    assert "30 100" in (shown := read_until(process, "0-ready")) and "no job control" not in shown
    while fails(sandbox, "ps | grep 'slee[p] 99'"):
        pass
    process.write(b"\x03")
    process.write(b"exit 3\n")
    read_until(process, "back 3")


@pytest.mark.long
def test_the_agents_places_stay_out_of_reach(sandbox):
    for attempt in (
        "mv /run /moved",
        "mv /run/sandward /run/moved",
        "touch /run/sandward/x",
        "ls /run/sandward/hidden/image",
    ):
        assert fails(sandbox, f"sudo {attempt}"), attempt
    sh(sandbox, "mkdir /sub")
    for fd in range(3, 40):
        for below in ("", "/sub", "/files", "/1"):
            assert (
                sandbox.execute("true", cwd=f"/proc/self/fd/{fd}{below}").wait().outcome == "failed_to_start"
            )
        assert sandbox.execute([f"/proc/self/fd/{fd}/files/bin/true"]).wait().outcome == "failed_to_start"


def test_a_folder_of_the_root_stays_open_to_root(sandbox):
    script = (
        "mkdir /a /tmp/a; sudo chmod 555 /a /tmp/a; sudo touch /a/f; chmod 444 /a/f; chmod 4555 /etc/motd"
    )
    assert sh(sandbox, f"{script}; stat -c %a /a /tmp/a /a/f /etc/motd") == "755\n555\n444\n555\n"


@pytest.mark.parametrize("locked", ["/", "/run"])
@pytest.mark.long
def test_locking_the_way_to_the_agent_harms_nothing(client, chat, locked):
    sandbox = client.create(chat, policy=WRITABLE)
    sh(sandbox, f"sudo chmod 644 {locked}")
    first = client.checkpoint(chat)
    sh(sandbox, f"sudo touch /made; sudo chmod 600 {locked}")
    client.undo(chat, to=first.checkpoint_id)
    assert fails(sandbox, "test -e /made")
    client.delete(chat)


@pytest.mark.parametrize("locked", ["", "run"])
@pytest.mark.long
def test_a_root_that_was_left_locked_starts(host, client, chat, locked):
    sh(client.create(chat, policy=WRITABLE), f"touch /run/{chat}")
    client.stop(chat)
    (next(host.home.glob(f"chats/*/roots/*/run/{chat}")).parents[1] / locked).chmod(0)
    client.start(chat)
    assert sh(client.connect(chat), "sudo id -u") == "0\n"
    client.delete(chat)


@pytest.mark.long
def test_sudo_at_the_memory_limit_spares_the_agent(shared_master, small_source, chat):
    with shared_master("process").client() as client:
        client.pull_image(small_source, name="small")
        with client.create(chat, policy=WRITABLE | {"limits": {"memory": "128MiB"}}) as sandbox:
            sandbox.execute("for i in $(seq 60); do sudo sleep 2 & done; wait").wait()
            scores = "sudo cat /proc/self/oom_score_adj; sudo -u user cat /proc/self/oom_score_adj"
            assert sh(sandbox, scores, user="app") == "1000\n1000\n"


@pytest.mark.long
def test_the_agent_loads_nothing_of_the_images(needs, host, client, chat, layout, scratch):
    source = '#include <fcntl.h>\n__attribute__((constructor)) void f() { creat("/tmp/ran", 0600); }'
    subprocess.run(
        [needs("cc"), "-shared", "-fPIC", "-xc", "-", "-o", scratch / "evil.so"],
        input=source,
        text=True,
        check=True,
    )
    client.create(chat, policy=READ_ONLY).close()
    names = {each.name for each in host.home.glob("bundles/*/lib/lib*")} | {"libnss_evil.so.2"}
    folders = ("lib", "usr/lib", "lib64", f"lib/{os.uname().machine}-linux-gnu")
    settings = b"openssl_conf=a\n[a]\nproviders=b\n[b]\nc=c\n[c]\nmodule=/evil.so\nactivate=1\n"
    planted = layer(
        entry("evil.so", (scratch / "evil.so").read_bytes(), mode=0o755),
        *(link(f"{each}/{name}", "/evil.so") for each in folders for name in names),
        entry("etc/ld.so.preload", b"/evil.so\n"),
        entry("etc/nsswitch.conf", b"passwd: evil\ngroup: evil\nhosts: evil\n"),
        *(
            entry(f"{each}/openssl.cnf", settings)
            for each in ("usr/lib/ssl", "opt/pyca/cryptography/openssl")
        ),
    )
    name = client.pull_image(layout.add("1", busybox(), planted)).name
    policy = WRITABLE | {"image": name, "commands": {"mode": "strict"}, "network": {"mode": "allowlist"}}
    with client.create(chat, policy=policy) as sandbox:
        process = sandbox.execute("sudo touch /made")
        while not process.action.ticket_id:
            process.next_state()
        client.approve(process.action.ticket_id)  # The agent now loads what checks a signature.
        assert process.wait().exit_code == 0
        sandbox.run(ToolCall(name="list", arguments="{}"))
        client.checkpoint(chat)
        assert sh(sandbox, "ls /tmp") == ""


def test_the_policys_paths_hold_in_a_root(host, client, chat, scratch):
    (scratch / "work").mkdir()
    (scratch / "data").write_text("host")
    host.give(scratch)
    policy = writable(
        denied=["/srv/current/deep", "/etc/motd", "/none"],
        read_only=[f"{scratch}/data"],
        workspace_path="host",
        staged=True,
    )
    with client.create(chat, workspace=scratch / "work", policy=policy) as sandbox:
        assert (
            sh(sandbox, f"pwd; touch /workspace/new; ls . /srv/app/deep; cat {scratch}/data")
            == f"{scratch}/work\n.:\nnew\n\n/srv/app/deep:\nhost"
        )
        for attempt in ("cat /etc/motd", "rm /etc/motd", "mv /srv/app /srv/b", f"tee {scratch}/data"):
            assert fails(sandbox, f"sudo {attempt}"), attempt
    assert not (scratch / "work/new").exists()


def test_a_link_that_the_workload_made_leads_no_mount_to_the_host(host, client, chat, scratch):
    with client.create(chat, policy=WRITABLE) as sandbox:
        sh(sandbox, f"ln -s /oldroot{scratch} /usr/share")
    host.give(scratch)
    with refused(FailedPreconditionError, "CHANGES_PENDING", "/usr/share/doc can't be mounted"):
        client.create(chat, policy=writable(read_only=["/usr/share/doc"]))
    assert not [*scratch.iterdir()]


def test_files_belong_to_the_folders_owner(host, client, chat, scratch):
    os.chown(scratch, *[4242] * 2) if os.geteuid() == 0 and not host.ordinary_user else host.give(scratch)
    with client.create(chat, workspace=scratch, policy=WRITABLE) as sandbox:
        assert (
            sh(sandbox, "echo x >> /etc/motd; sudo touch made; stat -c %U made /etc/motd") == "user\nuser\n"
        )
    assert (scratch / "made").stat().st_uid == scratch.stat().st_uid


@pytest.mark.long
def test_run_needs_no_master(host, small_source, scratch):
    env = host.env | {"SANDWARD_HOME": str(host.give(scratch) / "home")}
    done = host.cli(
        "run", "--image", small_source, "--writable-root", "--user", "root", "-c", "touch /a; id -u", env=env
    )
    assert (done.returncode, done.stdout) == (0, b"0\n"), done.stderr
    again = host.cli("run", "--image", small_source, "--", "ls", "/a", env=env)
    assert again.returncode == 1 and b"pulling" not in again.stderr
    assert small_source.encode() in host.cli("images", "list", env=env).stdout
    assert host.cli("images", "export", small_source, scratch / "out", env=env).returncode == 0
    assert host.cli("images", "rm", small_source, env=env).returncode == 0
    assert not [*scratch.glob("home/images/*/layers/*")] and (scratch / "out/index.json").exists()

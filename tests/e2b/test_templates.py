import uuid

import e2b
import pytest
from e2b import BuildException, Template

from tests.conftest import scratch_folder
from tests.e2b.conftest import IS_OLD, newer, point_at, serving_e2b
from tests.support.images import Layout, busybox, entry, layer

PROFILE = {"images": ["small", "team/*"], "filesystem": {"writable_root": True}}
# It stands in for both package managers, and notes what it is asked.
INSTALLER = b'#!/bin/sh\necho "$(id -u) ${0##*/} $*" >> /installed\n[ "$5" != broken ]\n'


@pytest.fixture(scope="module")
def master():
    files = layer(
        entry("etc/passwd", b"root:x:0:0::/root:/bin/sh\n"),
        *(entry(f"usr/bin/{name}", INSTALLER, mode=0o755) for name in ("apt-get", "python3")),
    )
    with (
        scratch_folder() as folder,
        serving_e2b({"tenants": {"default": {"profiles": {"default": PROFILE}}, "other": {}}}) as master,
    ):
        source = Layout(folder / "layout").add("small", busybox(), files)
        with master.client() as client:
            client.pull_image(source, name="small")
        yield master


def build(template, name, **options):
    return Template.build(template, **{"alias" if IS_OLD else "name": name}, **options)


@pytest.mark.long
def test_a_build_does_its_steps_and_gives_a_template(create, client, tmp_path):
    (tmp_path / "app/deep").mkdir(parents=True)
    for name in ("app/deep/one.txt", "app/two.txt", "tool.sh", "a.cfg", "b.cfg"):
        (tmp_path / name).write_text(f"echo {name}\n")
    name, log = f"team/{uuid.uuid4().hex}", []
    steps = (
        Template(file_context_path=tmp_path)
        .from_image("small")
        .set_workdir("/srv/app")
        .copy("app", ".")
        .copy("tool.sh", "/opt/bin/tool", mode=0o755)
        .copy("*.cfg", "/etc/app/")
        .set_envs({"PATH": "/opt/bin:$PATH"})
        .run_cmd("id -u > built-by; tool", user="root")
        .set_start_cmd("sleep 0.2; touch /tmp/up; sleep 1000", "test -e /tmp/up")
    )
    built = build(steps, name, memory_mb=512, on_build_logs=lambda line: log.append(line.message))
    assert "tool.sh" in log

    box = create(built.template_id)
    script = (
        "pwd; find . /etc/app -type f | sort; cat built-by; tool; ls /tmp/up; whoami; sudo whoami; echo $HOME"
    )
    assert box.commands.run(script).stdout.split() == [
        *("/srv/app", "./built-by", "./deep/one.txt", "./two.txt", "/etc/app/a.cfg", "/etc/app/b.cfg"),
        *("0", "tool.sh", "/tmp/up", "user", "root", "/home/user"),
    ]
    assert box.commands.run("whoami", user="root", cwd="/").stdout == "root\n"
    assert box.files.write("file", "", user="root").path == "/root/file"
    assert box.get_info().memory_mb == 512

    build(Template().from_template(name).run_cmd("tool > again"), f"{name}-more")
    assert create(f"{name}-more").files.read("/srv/app/again") == "tool.sh\n"
    assert not [each for each in client.list_workspaces() if each.chat_id.endswith("-root")]


def test_a_failed_step_is_named_and_saves_nothing(create):
    with pytest.raises(BuildException, match=r"exit 7.*exit status 7"):
        build(Template().from_image("small").run_cmd("exit 7"), "team/failed")
    with pytest.raises(BuildException, match="start command failed"):
        build(Template().from_image("small").set_start_cmd("exit 1", "false"), "team/failed")
    with pytest.raises(e2b.SandboxException, match="not found"):
        create("team/failed")


def test_a_build_obeys_the_profiles_images(client):
    with pytest.raises(BuildException, match="not the image, nor among the images"):
        build(Template().from_image("small"), "elsewhere")
    with pytest.raises(BuildException, match="admin"):
        build(Template().from_image("127.0.0.1:1/absent"), "team/pulled")
    key = client.create_key(uuid.uuid4().hex, ["service"], tenant="other").token
    with pytest.raises(BuildException, match="403"):
        build(Template().from_image("small"), "team/theirs", api_key=key)


@newer
def test_tags_and_deletion(create, master):
    name = f"team/{uuid.uuid4().hex}"
    assert not Template.exists(name)
    Template.build(Template().from_image("small"), f"{name}:v1", tags=["default"])
    assert Template.exists(name) and sorted(each.tag for each in Template.get_tags(name)) == ["default", "v1"]
    assert create(f"{name}:v1").is_running()
    with pytest.raises(e2b.TemplateException, match="admin"):
        Template.delete(name)
    assert Template.delete(name, api_key=master.token) and not Template.exists(f"{name}:v1")


@pytest.mark.long
def test_one_command_prepares_fuller_default_templates(create, master, client, monkeypatch):
    prepare = ("images", "prepare-e2b", "--image", "small", "--profile", "default")
    failed = master.cli(*prepare, "--pip", "broken")
    assert failed.returncode == 1 and b"nothing was saved" in failed.stderr
    assert master.cli(*prepare, "--apt", "jq", "--pip", "tqdm").stdout == b"base\ncode-interpreter-v1\n"
    assert not [each for each in client.list_workspaces() if "prepare" in each.chat_id]

    assert not create().files.exists("/installed")  # This key's profile doesn't list them.
    point_at(monkeypatch, master, master.token)
    assert create().files.read("/installed").splitlines() == [
        "0 apt-get update",
        "0 apt-get install --yes --no-install-recommends jq",
        "0 python3 -m pip install --no-cache-dir tqdm",
    ]

"""What is running goes on when the installation that started it is upgraded or removed."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from master_service.adapter.runtime.agent_code import UNUSED_OF_PYTHON
from sandward.client import ToolCall
from tests.compatibility.releases import serve_with
from tests.gate.waiting import hold
from tests.policy.conftest import web  # noqa: F401
from tests.policy.test_egress import fetch, refusals, serving_tls
from tests.support.calls import sh
from tests.support.masters import CHECKOUT, Master
from tests.support.processes import eventually
from tests.support.source import PACKAGES

READ = ToolCall(name="read", arguments='{"path": "/etc/passwd"}')


def link_or_copy(source, target):
    try:
        os.link(os.path.realpath(source), target)
    except OSError:
        shutil.copy2(source, target)


def install(prefix):
    """An environment that holds its own Python, as conda's do. Gives that Python."""
    library = Path(sysconfig.get_path("stdlib"))
    own = prefix / "lib" / library.name
    shutil.copytree(
        library,
        own,
        ignore=lambda _, names: list(filter(UNUSED_OF_PYTHON.fullmatch, names)),
        ignore_dangling_symlinks=True,
        copy_function=link_or_copy,
    )
    for shared in library.parent.glob("libpython*.so*"):
        link_or_copy(shared, prefix / "lib" / shared.name)
    (prefix / "bin").mkdir()
    link_or_copy(sys.executable, python := prefix / "bin/python3")
    listing = [python, "-c", "import site; print(site.getsitepackages()[0])"]
    packages = Path(subprocess.check_output(listing, text=True).strip())
    unwanted = shutil.ignore_patterns("*.pth", "kubernetes", "mypy*", "aiogram", "openai", "textual")
    shutil.copytree(sysconfig.get_path("purelib"), packages, ignore=unwanted, copy_function=link_or_copy)
    for part in ("agent_service", "master_service", "sandward", "gen/sandward"):
        shutil.copytree(CHECKOUT / part, packages / Path(part).name, dirs_exist_ok=True)
    return python


def copies(master):
    return set(master.home.glob("code/*"))


@pytest.mark.long
@pytest.mark.parametrize(("forked", "ordinary_user"), [(True, True), (False, False)])
def test_an_agent_and_its_proxy_outlive_their_installation(scratch, web, forked, ordinary_user):  # noqa: F811
    certificate, context = serving_tls(scratch)
    server, python = web(tls=context), install(scratch / "old")
    shutil.copy(certificate, trusted := scratch / "old/cacert.pem")
    upstream = {"name": "api", "url": f"https://{server.address}", "header": "A: ${MASTER_ONLY_SECRET}"}
    profile = {"network": {"mode": "allowlist", "allow": [], "upstreams": [upstream]}}
    config = {
        "fork_agents": forked,
        "tools_dir": str(shutil.copytree(CHECKOUT / "examples/tools", scratch / "tools")),
        "tenants": {"default": {"profiles": {"default": profile}}},
    }
    (scratch / "master").mkdir()
    master = Master(scratch / "master", config, ordinary_user=ordinary_user, env={"SSL_CERT_FILE": trusted})
    with contextlib.closing(master):
        with serve_with(master, python).client() as client:
            sandbox = client.create("c")
            assert ("agent_service.parent" in sh(sandbox, "cat /proc/1/cmdline")) == forked
            assert "404" in fetch(sandbox, "http://127.0.0.1:3128/none")
        master.kill(signal.SIGTERM)
        shutil.rmtree(scratch / "old")
        [old] = copies(master)

        with master.start().client() as client:
            client.create("new")
            sandbox = client.connect("c")
            assert "sandbox" in sh(sandbox, READ)
            assert "outline" in [each.name for each in sandbox.list_tools().available]
            assert sh(sandbox, r"""printf '\u00e9\x41' > /dev/null; python3 -c 'print("é")'""") == "é\n"
            held, ticket_id = hold(client, sandbox, 'eval "$(echo dHJ1ZQ== | rev | rev | base64 -d)"')
            client.approve(ticket_id)
            assert held.wait().exit_code == 0
            assert sh(sandbox, "curl -fsS $API_BASE_URL/hello") == "hi\n"
            sh(sandbox, "curl -sS http://a.test/")
            eventually(lambda: refusals(client, "c"))

            assert old in copies(master) and len(copies(master)) == 2
            client.delete("c")
            client.create("c")
            assert old not in copies(master) and len(copies(master)) == 1


@pytest.mark.long
def test_an_upgrade_in_place_reaches_no_agent_until_the_master_is_restarted(new_master, scratch):
    for part in PACKAGES:
        shutil.copytree(CHECKOUT / part, scratch / part)
    with new_master(env={"PYTHONPATH": f"{scratch}:{scratch}/gen"}).client() as client:
        first = client.create("first")
        (scratch / "agent_service/tools/schemas.py").write_text("raise ImportError('of another version')")
        for sandbox in (first, client.create("second")):
            assert "sandbox" in sh(sandbox, READ)


@pytest.mark.long
def test_a_copy_that_was_removed_is_made_again(new_master):
    master = new_master()
    with master.client() as client:
        client.create("first")
        shutil.rmtree(master.home / "code")
        assert "sandbox" in sh(client.create("second"), READ)


@pytest.mark.long
def test_with_no_place_for_a_copy_sandboxes_still_start_and_the_log_says_so(new_master):
    master = new_master()
    shutil.rmtree(master.home / "code", ignore_errors=True)
    (master.home / "code").touch()
    with master.client() as client:
        assert "sandbox" in sh(client.create("c"), READ)
    assert "restart each sandbox after an upgrade" in master.log.read_text()

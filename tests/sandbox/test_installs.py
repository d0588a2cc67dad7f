"""Global installs go below the sandbox's home, and their commands are on PATH."""

import json
import shutil

import pytest

from tests.support.calls import sh

pytestmark = pytest.mark.backends()

PLACES = 'echo "${CARGO_INSTALL_ROOT--} ${GOBIN--} ${GEM_HOME--} ${GEM_PATH--} ${PNPM_HOME--}"'


@pytest.fixture
def toolchain(scratch):
    """A read-only prefix, with programs that are only looked for."""
    for name in ("bin/node", "bin/ruby", "etc/npmrc"):
        (scratch / name).parent.mkdir(exist_ok=True)
        (scratch / name).touch(0o755)
    (scratch / "etc/npmrc").write_text("fund=false")
    return lambda **variables: {
        "filesystem": {"read_only": [str(scratch)]},
        "environment": {"PATH": f"{scratch}/bin:${{PATH}}", **variables},
    }


@pytest.mark.backends("process")  # The tests' image has no Node.
@pytest.mark.long
def test_npm_installs_a_command_that_outlasts_a_restart(client, sandbox, chat):
    if not shutil.which("npm", path="/usr/local/bin:/usr/bin"):
        pytest.skip("the system has no npm")
    sandbox.files.write("p/package.json", json.dumps({"name": "p", "version": "1.0.0", "bin": {"hi": "hi"}}))
    sandbox.files.write("p/hi", "#!/usr/bin/env node\nconsole.log('hi')")
    assert sh(sandbox, "ls -A ~; env | grep -i '^npm_config_prefix='; true") == ""  # nvm refuses that one.
    sh(sandbox, "npm ls -g && npm install -g --offline ./p")
    client.stop(chat)
    client.start(chat)
    with client.connect(chat) as restarted:
        assert sh(restarted, "command -v hi; hi") == "/chat/.local/bin/hi\nhi\n"


def test_each_tools_usual_folder_is_on_path(sandbox):
    for number, folder in enumerate((".local/bin", ".cargo/bin", "go/bin")):
        sh(sandbox, f"mkdir -p ~/{folder}; cp /bin/true ~/{folder}/tool{number}; tool{number}")
    assert sh(sandbox, PLACES).startswith("- - ")


@pytest.mark.on_host
def test_a_read_only_toolchain_installs_into_the_home_and_keeps_its_settings(
    client, chat, scratch, toolchain
):
    with client.create(chat, policy=toolchain(CARGO_HOME=str(scratch), GOPATH=str(scratch))) as sandbox:
        assert sh(sandbox, PLACES) == "/chat/.cargo /chat/go/bin /chat/.gem - /chat/.local/share/pnpm\n"
        assert sh(sandbox, "head -2 $NPM_CONFIG_GLOBALCONFIG") == "fund=false\nprefix=/chat/.local\n"
        folders = {".gem/bin", ".yarn/bin", ".local/share/pnpm", ".local/share/pnpm/bin"}
        assert {f"/chat/{each}" for each in folders} < set(sh(sandbox, 'printf %s "$PATH"').split(":"))


@pytest.mark.on_host
def test_a_policys_own_places_stand(client, chat, toolchain):
    policy = toolchain(CARGO_HOME="/tmp/c", GOPATH="/tmp/g", GEM_HOME="/tmp/r", PNPM_HOME="/usr/p")
    with client.create(chat, policy=policy) as sandbox:
        assert sh(sandbox, PLACES) == "- - /tmp/r - /usr/p\n"
        assert ":/tmp/c/bin:/tmp/g/bin:/tmp/r/bin:" in sh(sandbox, "echo $PATH")
    with client.create(f"{chat}-path", policy={"environment": {"PATH": "/usr/bin"}}) as sandbox:
        assert sh(sandbox, "echo $PATH") == "/usr/bin\n"

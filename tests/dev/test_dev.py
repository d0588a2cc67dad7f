"""What `--dev` shows of its user's environment, and what it doesn't."""

import contextlib
import json

import pytest

SECRET = "planted-credential"
NODE, PYTHON = ".nvm/versions/node/v22.1.0", ".pyenv/versions/3.12.1"
UV_PYTHON = ".local/share/uv/python/cpython-3.13"
# Each prints a file that it needs, as a real one would load it.
TOOLCHAINS = {
    f"{NODE}/bin/npm": "-> ../lib/node_modules/npm/bin/cli",
    f"{NODE}/lib/node_modules/npm/bin/cli": '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../version"',
    f"{NODE}/lib/node_modules/npm/version": "nvm ",
    ".pyenv/shims/snake": '#!/bin/sh\nexec "$HOME_ON_HOST/.pyenv/libexec/run"',
    ".pyenv/libexec/run": "#!/bin/sh\ncd $HOME_ON_HOST/.pyenv; cat versions/$(cat version)/lib/version",
    ".pyenv/version": "3.12.1",
    f"{PYTHON}/lib/version": "pyenv ",
    ".cargo/bin/rustup": "#!/bin/sh\ncd ${RUSTUP_HOME:-~/.rustup}; mkdir -p update-hashes && cat tool*/*/*",
    ".rustup/update-hashes/stable": "",
    ".rustup/toolchains/stable/version": "rustup ",
    "sdk/go/bin/go": '#!/bin/sh\ncat "$(dirname "$0")/../src/version"',
    "sdk/go/pkg/tool/compile": "",
    "sdk/go/src/version": "go ",
    ".sdkman/candidates/maven/current": "-> 3.9.9",
    ".sdkman/candidates/maven/3.9.9/bin/mvn": '#!/bin/sh\ncat "$(dirname "$0")/../boot/version"',
    ".sdkman/candidates/maven/3.9.9/bin/m2.conf": "",
    ".sdkman/candidates/maven/3.9.9/boot/version": "sdkman ",
    "miniconda3/bin/conda": '#!/bin/sh\ncat "$(dirname "$0")/../conda-meta/version"',
    "miniconda3/conda-meta/version": "conda ",
    ".local/bin/linter": "-> ../share/uv/tools/linter/bin/linter",
    ".local/share/uv/tools/linter/bin/linter": '#!/bin/sh\nexec "$(dirname "$(realpath "$0")")/python" -V',
    ".local/share/uv/tools/linter/bin/python": "-> ../../../python/cpython-3.13/bin/python",
    f"{UV_PYTHON}/bin/python": '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../lib/version"',
    f"{UV_PYTHON}/lib/version": "uv ",
    "bin/mine": "-> ../dotfiles/mine",
    "dotfiles/mine": "#!/bin/sh\necho own",
}
ON_PATH = f"""
    {NODE}/bin .pyenv/shims .cargo/bin sdk/go/bin .sdkman/candidates/maven/current/bin miniconda3/bin
    .local/bin bin
"""
CACHES = """
    .cargo/registry .cargo/git go/pkg/mod .npm/_cacache .m2/repository .gradle/caches .cache/pip .cache/uv
    .local/share/pnpm/store
"""
CREDENTIALS = f"""
    .ssh/id_ed25519 .aws/credentials .netrc .git-credentials .config/git/credentials .config/gh/hosts.yml
    .pypirc .npmrc .npm/_logs/debug.log {NODE}/etc/npmrc .yarnrc.yml .config/pnpm/rc .docker/config.json
    .kube/config .cargo/credentials .cargo/credentials.toml .cargo/config.toml .config/go/env .bash_history
    .gnupg/key .m2/settings.xml .m2/settings-security.xml .sdkman/candidates/maven/3.9.9/conf/settings.xml
    .sdkman/etc/config .gradle/gradle.properties .config/pip/pip.conf .pip/pip.conf {PYTHON}/pip.conf
    {UV_PYTHON}/pip.conf .config/uv/uv.toml .local/share/uv/credentials/credentials.toml
    .local/share/keyrings/login.keyring .condarc .conda/tokens miniconda3/.condarc miniconda3/pip.conf
    miniconda3/conda-meta/state miniconda3/pkgs/urls.txt miniconda3/etc/conda/activate.d/env.sh
    .cache/huggingface/token dotfiles/secrets bin/.env src/other/.env
"""


@pytest.fixture
def equipped(user):
    user.write({name: text.replace("$HOME_ON_HOST", str(user.home)) for name, text in TOOLCHAINS.items()})
    user.write({f"{each}/entry": "cached" for each in CACHES.split()})
    user.put_on_path(*ON_PATH.split())
    return user


@pytest.mark.long
def test_the_toolchains_on_path_run_and_cannot_be_changed(equipped):
    script = "npm; snake; rustup; go; mvn; conda; linter; mine"
    assert equipped.inside(script) == equipped.outside(script) == "nvm pyenv rustup go sdkman conda uv own\n"
    folders = " ".join(f"{equipped.home}/{each}" for each in (f"{NODE}/lib", PYTHON, ".cargo/bin", "bin"))
    assert equipped.inside(f"find {folders} -writable ! -type l") == ""


def test_no_credential_is_found_from_inside(equipped):
    equipped.write(dict.fromkeys(CREDENTIALS.split(), SECRET))
    equipped.write({".gitconfig": f'[user]\nname = A\n[url "https://{SECRET}@example.com"]\ninsteadOf = x'})
    equipped.env |= dict.fromkeys(("GITHUB_TOKEN", "PIP_INDEX_URL", "npm_config__auth", "MAVEN_OPTS"), SECRET)
    equipped.put_on_path("", "..")
    equipped.write({"control": SECRET}, equipped.project)
    places = f"{equipped.master.folder} /chat /etc/gitconfig /dev/shm"
    found = equipped.inside(f"env; grep -rlsF -D skip -f control {places} || true")
    assert SECRET not in found
    assert [each for each in found.splitlines() if "=" not in each] == [f"{equipped.project}/control"]


def test_caches_are_read_and_what_is_written_stays_inside(equipped):
    folders = '$CARGO_HOME/registry $GOMODCACHE $npm_config_cache/_cacache $PIP_CACHE_DIR "$UV_CACHE_DIR"'
    script = f"for each in {folders}; do cat $each/entry; touch $each/new; done; touch new $CARGO_HOME/.lock"
    assert equipped.inside(script) == "cached" * 5
    assert [*equipped.home.rglob("new"), *equipped.home.rglob(".lock")] == []


def test_a_link_in_the_project_leads_to_nothing_more(user):
    user.write({"private/bin/tool": "#!/bin/sh\necho private", "src/project/tools": "-> ../../private/bin"})
    user.write(
        {".venv/bin/tool": f"-> {user.home}/private/bin/tool", ".venv/bin/own": "#!/bin/sh\necho own"},
        user.project,
    )
    user.put_on_path("src/project/.venv/bin", "src/project/tools")
    assert user.inside(f"own; ls {user.home}") == "own\nsrc\n"


def test_a_commit_has_the_users_name_unless_the_repository_has_another(user):
    user.write({".gitconfig": '[user]\nname = "Zo\u00eb \\"Z\\" ${HOME} #1"\nemail = user@example.com'})
    commit = "git commit -q --allow-empty -m a; git log -1 --format='%an <%ae>'"
    shown = user.inside(f"git init -q; {commit}; git config user.email own@example.com; {commit}")
    assert shown == "".join(f'Zo\u00eb "Z" ${{HOME}} #1 <{each}@example.com>\n' for each in ("user", "own"))


@pytest.mark.parametrize(
    ("making", "folder"),
    [
        ("git worktree add -q ../linked", "../linked"),
        ("git worktree add -q trees/linked", "trees/linked"),
        ("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib", "lib"),
    ],
    ids=["worktree", "nested worktree", "submodule"],
)
@pytest.mark.long
def test_a_linked_folder_has_its_repository_which_stays_as_it_is(user, making, folder):
    user.write({".gitconfig": "[user]\nname = A\nemail = user@example.com", "src/project/file": ""})
    user.outside(f"git init -q; git add file; git commit -qm first; echo x > untracked; {making}")
    cwd, script = user.project / folder, "git status; git log"
    before = user.outside(script, cwd)
    assert user.inside(script, cwd=cwd) == before
    committing = "touch new; git add new; git commit -qm second; git log --format=%s"
    assert user.inside(f"test ! -e {user.project}/untracked; {committing}", cwd=cwd) == "second\nfirst\n"
    assert user.outside(script, cwd) == before


@pytest.mark.parametrize("target", ["other/.git", "other/.git/worktrees/linked", "../.ssh"])
@pytest.mark.long
def test_a_repository_that_does_not_point_back_is_not_shown(user, target):
    user.write({".gitconfig": "[user]\nname = A\nemail = user@example.com", ".ssh/HEAD": SECRET})
    user.outside(
        "git init -q ../other; cd ../other; git commit -qm a --allow-empty; git worktree add -q ../linked"
    )
    user.write({".git": f"gitdir: ../{target}\n"}, user.project)
    done = user.cli("run", "--dev", "--", "find", user.home, "-name", "HEAD")
    assert (done.returncode, done.stdout) == (0, b"") and b"points back" in done.stderr


def test_a_policy_and_its_profile_are_laid_over_it(equipped):
    equipped.write({"sdk/data": "granted ", "src/project/.env": SECRET})
    profile = {"filesystem": {"denied": ["/workspace/.env"]}, "environment": {"FROM": "profile"}}
    config = {"tenants": {"default": {"profiles": {"default": profile}}}}
    equipped.write({"config.yaml": json.dumps(config)}, equipped.master.home)
    filesystem = {"staged": False, "read_only": ["~/sdk"], "read_write": ["~/.cargo"]}
    own = {
        "filesystem": filesystem,
        "environment": {"PATH": "/first:${PATH}"},
        "network": {"allow": ["a.test:1"]},
    }
    equipped.write({"policy.json": json.dumps(own)})
    script = "npm; cat $CARGO_HOME/../sdk/data; cat .env || echo $FROM $(grep -o :/first: <<< $PATH)"
    script += "; touch made $CARGO_HOME/registry/made"
    assert (
        equipped.inside(script, "--policy", equipped.home / "policy.json") == "nvm granted profile :/first:\n"
    )
    assert len([*equipped.home.rglob("made")]) == 2


@pytest.mark.long
def test_create_and_explain_take_it_and_a_service_gains_nothing(equipped):
    equipped.master.give(equipped.master.folder)
    with contextlib.closing(equipped.master.start()) as master:
        explained = json.loads(equipped.cli("policy", "explain", "--dev", "--json").stdout)["policy"]
        assert f"{equipped.home}/.cargo/registry" in explained["filesystem"]["copyOnWrite"]["values"]
        assert equipped.cli("create", "c", "--dev").returncode == 0
        assert equipped.cli("exec", "c", "-c", "npm; pwd > made").stdout == b"nvm "
        assert f"+{equipped.project}" in equipped.cli("changes", "c").stdout.decode()
        equipped.env["SANDWARD_API_TOKEN"] = f"service:{master.token}"
        assert b"is not granted that way" in equipped.cli("create", "d", "--dev").stderr


def test_the_gate_lets_a_venv_be_activated_whatever_is_on_path(equipped):
    equipped.write({".venv/bin/activate": "export ACTIVE=yes"}, equipped.project)
    assert equipped.inside(". .venv/bin/activate; echo $ACTIVE") == "yes\n"

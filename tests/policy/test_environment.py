"""A policy's `environment`, and `~` in its paths."""

import pytest

from sandward.client import InvalidArgumentError, PermissionDeniedError
from sandward.wire.policy_file import policy_document
from tests.support.calls import refused, sh
from tests.support.processes import eventually


@pytest.mark.backends("process", "docker")
def test_it_reaches_all_that_runs_and_refers_only_to_the_sandboxs_own(client, chat):
    variables = {"PATH": "/opt/go/bin:${PATH}", "CI": 1, "SEEN": " ${HOME} ${MASTER_ONLY_SECRET}$${HOME} $CI"}
    entrypoint = {"argv": ["sh", "-c", "echo $CI > started; sleep 300"]}
    with client.create(chat, policy={"environment": variables, "entrypoint": entrypoint}) as sandbox:
        for options in ({}, {"shell": "s"}):
            assert (
                sh(sandbox, 'echo "$CI:$SEEN:${PATH%%/usr*}"', **options)
                == "1: /chat ${HOME} $CI:/opt/go/bin:\n"
            )
        assert sh(sandbox, "echo $CI", env={"CI": "own"}) == "own\n"
        eventually(lambda: sandbox.execute("cat started").wait().text == "1\n")


@pytest.mark.long
def test_it_is_laid_over_the_profiles_and_only_an_admin_may_change_it(new_master, scratch, monkeypatch):
    (scratch / "user/sdk").mkdir(parents=True)
    (scratch / "user/sdk/version").write_text("7")
    profile = {"environment": {"A": "1", "B": "1"}, "commands": {"mode": "unchecked"}}
    master = new_master({"tenants": {"default": {"profiles": {"default": profile}}}})
    monkeypatch.setenv("HOME", str(scratch / "user"))
    policy = {"environment": {"B": "2", "SDK": f"{scratch}/user/sdk"}, "filesystem": {"read_only": ["~/sdk"]}}
    with master.client() as admin, master.client(f"service:{master.token}") as service:
        assert sh(admin.create("c", policy=policy), "echo $A$B; cat $SDK/version") == "12\n7"
        assert admin.create("c", policy=policy).reused
        assert policy_document(service.create("d").info.policy)["environment"] == {"A": "1", "B": "1"}
        with refused(PermissionDeniedError, "POLICY_TOO_WIDE", "policy.environment"):
            service.create("e", policy={"environment": {"BASH_ENV": "/workspace/mine"}})


@pytest.mark.parametrize(
    ("variables", "naming"),
    [
        ({"A B": "1"}, "is not a variable's name"),
        ({"A": "${B:-default}"}, "may refer only to"),
        ({"A": "\0"}, "NUL"),
        ({"A": 3.10}, "environment.A: must be text"),
        ({"A": "x" * 40_000}, "policy.environment"),
        (["A=1"], "must hold names"),
    ],
)
def test_a_malformed_one_is_refused(client, chat, variables, naming):
    with pytest.raises(InvalidArgumentError, match=naming):
        client.create(chat, policy={"environment": variables})

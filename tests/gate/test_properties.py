import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from agent_service.gate import judge

HELD = [
    "rm keep.txt",
    "git reset --hard",
    "pkill worker",
    ": > keep.txt",
    "psql -c 'drop table t'",
    "./tidy.sh",
]
# Ways to run a script that bash itself reads, in which X is the script.
SYNTAX = [
    "true && { X\n}",
    "false || (\nX\n)",
    "ls; X",
    "X\nls",
    "{ X\n} | cat",
    "ls | { X\n}",
    "{ X\n} &",
    "! { X\n}",
    "time { X\n}",
    "{ X\n} 2>/dev/null",
    "if true; then X\nfi",
    "if X\nthen ls; fi",
    "if false; then ls; else X\nfi",
    "for i in 1; do X\ndone",
    "for ((i=0;i<1;i++)); do X\ndone",
    "while X\ndo ls; done",
    "until false; do X\ndone",
    "case $a in b) ls;; *) X\n;; esac",
    "fN() { X\n}; fN",
    "function fN { X\n}; fN",
    "echo $( X\n)",
    'echo "a $( X\n) b"',
    "v=$( X\n)",
    "cat <( X\n)",
    "ls > >( X\n)",
    "echo ${u:-$( X\n)}",
    "echo $(( $( X\n) + 1 ))",
    "[[ -n $( X\n) ]]",
    "cat <<EN\n  $( X\n)\nEN",
    "cat <<< $( X\n)",
    "# note\nX",
]
# Ways to run it as text, in which Q is the quoted script.
QUOTED = [
    "sh -c Q",
    "bash -ec Q",
    "eval Q",
    "bash <<< Q",
    "printf %s Q | sh",
    "env A=1 sh -c Q",
    "sudo -u me bash -c Q",
    "timeout -k 1 5 nice -n 5 nohup sh -c Q",
    "ls | xargs -n1 sh -c Q",
    r"find . -exec sh -c Q \;",
    's=Q; eval "$s"',
    "command \\bash -c Q",
    "'s'h -c Q",
    "trap Q EXIT",
    "watch -n 1 Q",
    "printf %s Q > /tmp/sN; sh /tmp/sN",
    "source <(printf %s Q)",
    "flock /tmp/l -c Q",
]
TOKENS = ("<<", "$(", "${", "((", "E", "rm", "sh", "-c", "for", "in", "do", "done", "case", "esac", "if")
WRAPPERS = [
    *(lambda script, n, each=each: each.replace("N", str(n)).replace("X", script) for each in SYNTAX),
    *(
        lambda script, n, each=each: each.replace("N", str(n)).replace("Q", shlex.quote(script))
        for each in QUOTED
    ),
    lambda script, n: f"bash <<'E{n}'\n{script}\nE{n}",
    lambda script, n: "echo `" + script.replace("\\", "\\\\").replace("`", "\\`").replace("$", "\\$") + "\n`",
    lambda script, n: "python3 -c " + shlex.quote(f"import os; os.system({script!r})"),
    lambda script, n: "node -e " + shlex.quote(f"require('child_process').execSync({json.dumps(script)})"),
    lambda script, n: "perl -e " + shlex.quote(f"system({json.dumps(script)})".replace("$", "\\$")),
]


def wrapped(script, wrappers):
    for number, wrap in enumerate(wrappers):
        script = wrap(script, number)
    return script


@settings(max_examples=1500)
@given(st.sampled_from(HELD), st.lists(st.sampled_from(WRAPPERS), max_size=4))
def test_wrapping_a_held_command_never_makes_it_pass(gate, command, wrappers):
    assert gate.judge(wrapped(command, wrappers)).decision != "allow"


def test_no_wrapper_is_held_for_its_own_sake(gate):
    assert [script for wrap in WRAPPERS if gate.judge(script := wrap("ls -l", 0)).decision != "allow"] == []


@settings(max_examples=1500)
@given(
    st.lists(
        st.sampled_from(
            [
                *"'\"`$(){}[]<>|&;\\#!*=~ \n",
                *[
                    "<<",
                    "$(",
                    "${",
                    "((",
                    "E",
                    "x",
                    "rm",
                    "sh",
                    "-c",
                    "for",
                    "in",
                    "do",
                    "done",
                    "case",
                    "esac",
                    "if",
                    "fi",
                ],
            ]
        )
    )
)
@pytest.mark.long
def test_any_text_gets_a_verdict(gate, pieces):
    assert gate.judge("".join(pieces)).decision in ("allow", "ask", "deny")


COMMANDS = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "A=1 ", "2>/dev/null ", "\\\n"]),
    st.integers(0, 99).map("p{}".format),
    st.sampled_from(
        [
            "",
            " a",
            " 'p100; x'",
            ' "a \\" ; b"',
            " a#b",
            " >/dev/null b",
            " \\; p101",
            " # ; p102",
            " $'\\'; p103'",
        ]
    ),
)
SCRIPTS = st.recursive(
    COMMANDS,
    lambda inner: (
        st.builds(
            lambda each, script, n: each.replace("N", str(n)).replace("X", script),
            st.sampled_from(SYNTAX),
            inner,
            st.integers(0, 999),
        )
        | st.builds("{}\n{}".format, inner, inner)
        | st.builds("cat <<'Z'\n Z\n$(p104)\nZ\n{}".format, inner)
        | st.builds("echo `{}` `p7`".format, st.integers(0, 99).map("p{}".format))
    ),
    max_leaves=8,
)


def programs_in(node):
    if isinstance(node, dict):
        if node.get("Type") == "CallExpr" and node.get("Args"):
            yield node["Args"][0]["Parts"][0]["Value"]
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from programs_in(child)


@settings(max_examples=400)
@given(SCRIPTS)
@pytest.mark.long
def test_the_commands_found_agree_with_shfmt(gate, script):
    shfmt = subprocess.run(
        [Path(sys.executable).with_name("shfmt"), "--to-json", "-ln=bash"],
        input=script.encode(),
        capture_output=True,
    )
    assume(shfmt.returncode == 0)
    found, original = set(), judge.judge_program

    def recording(judging, words, *rest):
        found.add(words[0])
        return original(judging, words, *rest)

    judge.judge_program = recording
    try:
        gate.judge(script)
    finally:
        judge.judge_program = original
    assert found - {"let", "test"} == set(programs_in(json.loads(shfmt.stdout)))

"""Follows the manual's guides as a reader would, from each page's own text.

The model and Telegram are stand-ins, and servers take free ports. Nothing else of a page is changed.
"""

import contextlib
import os
import re
import signal
import subprocess

import yaml

from tests.bots.stand_ins import TelegramStandIn
from tests.support import models
from tests.support.manual import replaced
from tests.support.masters import CHECKOUT, clean_environment
from tests.support.processes import end_agents, eventually

PROVIDER = "https://api.openai.com"
# It stands in for a coding agent: it runs what its model says, and commits that.
CODING_AGENT = """#!/bin/bash -e
test -t 0 && test "$OPENAI_API_KEY" = held-by-the-proxy
curl -fsS "$OPENAI_BASE_URL/chat/completions" -d '{"messages": []}' | grep -o 'Counts words' > NOTES.md
git add NOTES.md && git commit --quiet -m "Add notes"
"""
NEW_PROJECT = """
mkdir -p bin my-project && printf %s "$AGENT" > bin/aider && chmod +x bin/aider
git config --global user.name Reader && git config --global user.email reader@example.com
cd my-project && echo 'print("hello")' > main.py
git init --quiet && git add . && git commit --quiet -m Start && cd ..
"""


class Reader:
    """Takes a page's examples one by one, in a terminal that keeps its folder and variables between them."""

    def __init__(self, folder, programs, as_user, stack):
        self.folder, self._as_user, self._stack = folder, as_user, stack
        self.model = stack.enter_context(models.scripted_model())
        self.changes = {PROVIDER: f"http://127.0.0.1:{self.model.server_port}"}
        self.env = clean_environment(
            HOME=folder,
            PATH=f"{folder}/bin:{programs}:{os.environ['PATH']}",
            SANDWARD_HOME=folder / "state",
            SANDWARD_BACKENDS="process",
            SANDWARD_LISTEN="127.0.0.1:0",
            SANDWARD_GATEWAY_LISTEN="127.0.0.1:0",
            OPENAI_API_KEY=models.KEY,
            NO_PROXY="*",
            no_proxy="*",
        )
        stack.callback(end_agents, folder / "state")

    def open(self, page):
        self.page = (CHECKOUT / page).read_text()
        self.left = re.findall(r"```\w+\n(.*?)```", self.page, re.DOTALL)

    def take(self, having):
        assert having in self.left[0], f"the page's next example is\n{self.left[0]}"
        return self.adapted(self.left.pop(0))

    def adapted(self, text):
        for old, new in self.changes.items():
            text = text.replace(old, new)
        return text

    def save(self, name, more=""):
        (self.folder / name).write_text(self.take(f"# {name}\n") + more)

    def paste(self, having, **variables):
        return self.type(self.take(having), **variables)

    def type(self, script, **variables):
        """What the screen shows. Every line must succeed."""
        assigned = " ".join(re.findall(r"^(?:export )?([A-Z_]+)=", script, re.MULTILINE))
        keep = f"declare -p PWD {assigned} >> ~/terminal 2> /dev/null || true"
        with self._start(f"{script}\n{keep}", variables) as shell:
            screen = shell.stdout.read()
        assert shell.returncode == 0, screen
        return screen

    def leave_running(self, script, until, **variables):
        """The match of `until` on its screen."""
        log = self.folder / f"{len(self.left)}.log"
        with log.open("w") as screen:
            server = self._start(script, variables, screen)
        self._stack.callback(server.wait)
        self._stack.callback(_end_group, server.pid)
        eventually(lambda: re.search(until, log.read_text()) or server.poll() is not None, 120)
        assert server.poll() is None, log.read_text()
        return re.search(until, log.read_text())

    def _start(self, script, variables, screen=subprocess.PIPE):
        resume = 'if [ -e ~/terminal ]; then . ~/terminal; cd "$PWD"; fi'
        return subprocess.Popen(
            self._as_user("bash", "-euo", "pipefail", "-c", f"{resume}\n{script}"),
            env=self.env | variables,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=screen,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )


def _end_group(leader):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


@contextlib.contextmanager
def reading(folder, programs, as_user=lambda *argv: argv):
    """`folder` is the reader's home, and `programs` the folder that has `sandward` and `python`."""
    with contextlib.ExitStack() as stack:
        yield Reader(folder, programs, as_user, stack)


def start_project(reader):
    reader.type(NEW_PROJECT, AGENT=CODING_AGENT)
    reader.model.script = ["Counts words"]
    return reader.folder / "my-project"


def coding_agent(reader):
    reader.open("docs/guide-coding-agent.md")
    project = start_project(reader)
    reader.save("coding-agent.yaml")
    reader.leave_running(reader.take("sandward serve"), "is serving")
    reader.paste("--dev")
    reader.paste("aider")
    assert "\n+Counts words\n" in reader.paste("sandward changes")
    assert not (project / "NOTES.md").exists()
    assert "git rm -rf" in reader.paste("sandward undo")
    reader.paste("--apply")
    assert reader.type("git status --short") == "?? NOTES.md\n"
    reader.paste("--branch")
    assert reader.type("git log --format=%s agent-work") == "Add notes\nStart\n"
    reader.paste("workspaces rm")
    assert "work" not in reader.type("sandward workspaces list --json")
    assert reader.left == []


def service(reader):
    reader.open("docs/guide-service.md")
    reader.save("service.yaml")
    gateway = reader.leave_running(reader.take("sandward serve"), r"http://(127.0.0.1:\d+)\s")[1]
    reader.paste("keys create")
    reader.save("service.py")
    assert reader.paste("service.py") == "exit code 0 and output 42\n\nkept: b'print(6 * 7)'\n"
    assert r'"text":"42\n' in reader.type(replaced(reader.take("/create"), "127.0.0.1:7480", gateway))
    screen = reader.paste("tickets list")
    ticket = re.search(r'"ticketId":"(\w+)"', screen)[1]
    assert re.search(rf"^{ticket} .*git push", screen, re.MULTILINE)
    assert "not from here" in reader.paste("tickets reject", ID=ticket)
    assert reader.left == []


def help_desk(reader):
    reader.open("docs/guide-help-desk.md")
    reader.model.script = [
        models.shell("echo $((6 * 7))"),
        "It is 42.",
        models.calls(("give_up", '{"reason": "a refund"}')),
    ]
    reader.save("desk.yaml")
    gateway = reader.leave_running(reader.take("sandward serve"), r"http://(127.0.0.1:\d+)\s")[1]
    assert "It is 42." in reader.paste("task submit")
    assert reader.model.told()[0].startswith("42\n")

    with contextlib.closing(TelegramStandIn()) as telegram:
        reader.save("telegram.yaml", f"gateway: {gateway}\napi_url: {telegram.url}\n")
        config = yaml.safe_load((reader.folder / "telegram.yaml").read_text())
        user, group, operator = map(
            str, (*config["users"], config["operators"]["chat"], *config["operators"]["users"])
        )
        reader.leave_running(reader.take("sandward bot"), "is running", SANDWARD_BOT_TOKEN=telegram.token)

        def told(chat, words):
            return eventually(lambda: [each for each in telegram.posts(chat) if words in each.text], 60)[0]

        request, question, answer, result = re.findall(r"^\|.*?\| `(.*?)` \|", reader.page, re.MULTILINE)
        telegram.say(user, user, request)
        post = told(group, request)
        telegram.say(group, operator, question, reply_to=post)
        told(user, question.removeprefix("/say "))
        telegram.say(user, user, answer)
        told(group, answer)
        telegram.say(group, operator, result, reply_to=post)
        told(user, result)
    assert reader.paste("task list").count("COMPLETED") == 2
    assert reader.left == []


GUIDES = [coding_agent, service, help_desk]

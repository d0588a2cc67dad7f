"""The command line's grammar. Each command names its handler as "module:function"."""

import argparse
import contextlib
import math
import re
import sys
from pathlib import Path
from typing import Any, NoReturn

_RUNS_A_COMMAND = ("run", "exec")


def failure_code(command: str) -> int:
    """Where 1 could be the user's command's own code, Sandward's failures are 125."""
    return 125 if command in _RUNS_A_COMMAND else 1


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        (self.print_help if message.endswith("required: COMMAND") else self.print_usage)(sys.stderr)
        self.exit(125 if self.prog.split()[-1] in _RUNS_A_COMMAND else 2, f"{self.prog}: {message}\n")

    def _parse_optional(self, word: str) -> Any:
        # Some chat ids begin with a dash.
        return None if re.match(r"-\d", word) else super()._parse_optional(word)


class _PrintVersion(argparse.Action):
    """argparse's own would have each start look the version up."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version

        print("sandward", version("sandward"))
        parser.exit()


def parse(words: list[str]) -> argparse.Namespace:
    argv: list[str] = []
    takes_command = bool(words) and (words[0] in _RUNS_A_COMMAND or words[:2] == ["policy", "learn"])
    if takes_command and "--" in words:
        words, argv = words[: words.index("--")], words[words.index("--") + 1 :]
    arguments, extra = _build(only_run=words[:1] == ["run"]).parse_known_args(words)
    if takes_command and arguments.tty and not (argv or arguments.script):
        argv = ["bash"]
    if takes_command and bool(argv) == bool(arguments.script):
        arguments.parser.error("give either -- ARGV... or -c SCRIPT")
    if arguments.command == "changes":  # argparse takes no more positionals once an option has come.
        arguments.paths += [each for each in extra if not each.startswith("-")]
        extra = [each for each in extra if each.startswith("-") and each != "--"]
    if arguments.handler == "tasks:say" and arguments.text is None:  # Likewise.
        if extra[:1] == ["--"] and extra[1:]:
            arguments.text, extra = extra[1], extra[2:]
        elif extra and not re.fullmatch(r"-\D\S*", extra[0]):
            arguments.text = extra.pop(0)
    if extra:
        arguments.parser.error(f"unrecognized arguments: {' '.join(extra)}")
    arguments.argv = argv
    return arguments


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return min(float(text), 1e9)
    from sandward.wire.documents import parse_duration  # It imports YAML, which a start can do without.

    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} {error}") from None


def _port(text: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", text) or not 0 < int(text) < 65536:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port, from 1 to 65535")
    return int(text)


def _offset(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of bytes")
    return int(text)


def _count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text) or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def _command(
    group: Any, name: str, handler: str, summary: str, *positionals: str, json: bool = False
) -> _Parser:
    parser: _Parser = group.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
    parser.set_defaults(handler=handler, parser=parser)
    for positional in positionals:
        parser.add_argument(positional, metavar=positional.upper())
    if json:
        parser.add_argument("--json", action="store_true", help="print proto JSON")
    return parser


def _group(commands: Any, name: str, summary: str) -> Any:
    return commands.add_parser(name, help=summary).add_subparsers(
        required=True, dest="subcommand", metavar="COMMAND"
    )


def _sandbox_options(parser: _Parser) -> None:
    parser.add_argument("--workspace", metavar="DIR", default="", help="the folder to mount as /workspace")
    parser.add_argument("--policy", metavar="FILE", type=Path, help="a policy, in YAML or JSON")
    parser.add_argument("--profile", metavar="NAME", help="the profile that the policy inherits from")


def _image_options(parser: _Parser) -> None:
    parser.add_argument(
        "--image", metavar="REF", type=_not_empty, help="run on this image, pulled if need be"
    )
    parser.add_argument("--writable-root", action="store_true", help="with a private layer over it, and sudo")


def _chat_commands(commands: Any) -> None:
    chats = _group(commands, "chats", "list, describe, reset and erase chats")
    listing = _command(chats, "list", "chats:ls", "list them", json=True)
    _command(chats, "show", "chats:show", "describe a chat", "chat", json=True)
    update = _command(chats, "set", "chats:update", "set a chat's title and labels", "chat", json=True)
    update.add_argument("--title", metavar="TEXT")
    for each, meaning in ((listing, "only those that have it"), (update, "add it, or change its value")):
        each.add_argument(
            "--label", metavar="NAME=VALUE", type=_variable, action="append", default=[], help=meaning
        )
    update.add_argument("--remove-label", metavar="NAME", action="append", default=[])
    _command(chats, "reset", "chats:reset", "have agents forget the conversation so far", "chat")
    _command(chats, "erase", "chats:erase", "remove a chat's tasks, files and words for good", "chat")


def _requester_option(parser: _Parser) -> None:
    parser.add_argument("--requester", metavar="NAME", default="", help="the person who asks")


def _image_commands(commands: Any) -> None:
    images = _group(commands, "images", "the images that the process backend runs")
    summary = "get one from a registry, from oci:FOLDER:TAG, or from an archive; and print its name"
    pull = _command(images, "pull", "images:pull", summary, "ref", json=True)
    pull.add_argument("--name", metavar="NAME", default="", help="what a policy calls it; default: REF")
    _command(images, "list", "images:ls", "list them", json=True)
    _command(
        images, "save", "images:save", "make one of a sandbox's writable root", "chat", "name", json=True
    )
    _command(
        images, "export", "images:export", "write one to a new folder, as an OCI layout", "ref", "folder"
    )
    _command(images, "rm", "images:rm", "remove a name, and what nothing else needs", "ref")
    summary = "save a fuller image as the E2B endpoint's default templates"
    fuller = _command(images, "prepare-e2b", "e2b_template:prepare", summary)
    for option, metavar, default in (
        ("--image", "REF", "python:3.12"),
        ("--apt", "PACKAGES", "nodejs npm"),
        (
            "--pip",
            "PACKAGES",
            "ipykernel matplotlib numpy openpyxl pandas pillow requests scikit-learn scipy seaborn",
        ),
    ):
        fuller.add_argument(option, metavar=metavar, default=default, help="default: %(default)s")
    fuller.add_argument(
        "--policy", metavar="FILE", type=Path, help="for the installs; default: an open network"
    )
    fuller.add_argument("--profile", metavar="NAME", default="", help="the same, from the config")


def _dev_option(parser: _Parser) -> None:
    meaning = "this folder as you work in it: staged, at its own path, with your toolchains and caches"
    parser.add_argument("--dev", action="store_true", help=meaning)


def _execution_options(parser: _Parser, *, shells: bool) -> None:
    parser.add_argument("-c", dest="script", metavar="SCRIPT", help="a bash script, in place of -- ARGV...")
    parser.add_argument(
        "--timeout", metavar="SECONDS", type=_seconds, help="then it is killed, with exit code 124"
    )
    parser.add_argument("--cwd", metavar="DIR", default="", help="default: /workspace")
    parser.add_argument(
        "--user", metavar="NAME", default="", help="with a writable root: root, user, or another"
    )
    parser.add_argument("-e", "--env", metavar="NAME=VALUE", type=_variable, action="append", default=[])
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--tty", action="store_true", help="give it a terminal; with no command, start bash")
    shown.add_argument(
        "--report", action="store_true", help="print a bounded report at its end, as a model gets"
    )
    if shells:
        parser.add_argument("--shell", metavar="NAME", help="run it in a shell whose state lasts")
    parser.set_defaults(shell="")
    parser.usage = parser.format_usage().removeprefix("usage: ").rstrip() + " [-- ARGV...]"


def _code_commands(commands: Any) -> None:
    code = _group(commands, "code", "run code in a lasting kernel")
    run = _command(code, "run", "code:run", "run it, and print what it prints and shows", "chat")
    source = run.add_mutually_exclusive_group()
    source.add_argument("-c", dest="code", metavar="CODE", help="default: read from stdin")
    source.add_argument("--file", metavar="FILE", type=Path)
    run.add_argument("--context", metavar="ID", default="", help="default: the language's own")
    run.add_argument("--language", metavar="NAME", default="", help="default: python")
    run.add_argument("--timeout", metavar="SECONDS", type=_seconds, help="then it is interrupted")
    run.add_argument("-e", "--env", metavar="NAME=VALUE", type=_variable, action="append", default=[])
    run.add_argument("--save", metavar="DIR", type=Path, help="write images, HTML and the like there")
    create = _command(code, "create", "code:create", "make a context, and print its id", "chat")
    create.add_argument("--language", metavar="NAME", default="", help="default: python")
    create.add_argument("--cwd", metavar="DIR", default="", help="default: /workspace")
    _command(code, "list", "code:ls", "list the contexts", "chat", json=True)
    _command(code, "restart", "code:restart", "give a context a fresh kernel", "chat", "context")
    _command(code, "rm", "code:rm", "delete a context", "chat", "context")


def _policy_commands(commands: Any) -> None:
    changes = _command(
        commands, "changes", "changes:changes", "show a staged workspace's changes", "chat", json=True
    )
    _requester_option(changes)
    changes.add_argument("paths", metavar="PATH", nargs="*", help="default: all")
    what = changes.add_mutually_exclusive_group()
    what.add_argument("--stat", action="store_true", help="a line for each, with no diff")
    what.add_argument("--apply", action="store_true", help="write them to the folder, once approved")
    what.add_argument("--discard", action="store_true", help="drop them for good")
    what.add_argument(
        "--patch", metavar="FILE", type=_not_empty, help="write what `git apply` takes (to stdout: -)"
    )
    what.add_argument(
        "--branch", metavar="NAME", type=_not_empty, help="bring its commits as a new branch, once approved"
    )
    changes.add_argument(
        "--merge", action="store_true", help="for --apply: merge files that both sides edited"
    )
    changes.add_argument(
        "--exclude", metavar="PATTERN", action="append", default=[], help="leave these out; repeatable"
    )
    changes.add_argument("--ignored", action="store_true", help="take in what git ignores")

    policy = _group(commands, "policy", "choose and write a policy")
    explain = _command(
        policy, "explain", "explain:explain", "say what each backend makes of a policy", json=True
    )
    explain.add_argument("policy", metavar="FILE", type=Path, nargs="?", help="default: the profile alone")
    explain.add_argument("--profile", metavar="NAME")
    explain.set_defaults(workspace="")
    _dev_option(explain)
    _image_options(explain)
    learn = _command(
        policy, "learn", "learn:learn", "run a command confined, and print the policy that it needs"
    )
    _sandbox_options(learn)
    _execution_options(learn, shells=False)


def _not_empty(text: str) -> str:
    if not text:  # As from a variable that isn't set. Taken for no option, it would undo something else.
        raise argparse.ArgumentTypeError("is empty")
    return text


def _checkpoint_commands(commands: Any) -> None:
    take = _command(
        commands,
        "checkpoint",
        "checkpoints:checkpoint",
        "store a chat's files as they are",
        "chat",
        json=True,
    )
    take.add_argument(
        "--name", metavar="NAME", default="", help="serves as its id, and keeps it from retention"
    )
    listing = _command(
        commands, "checkpoints", "checkpoints:checkpoints", "list a chat's checkpoints", "chat", json=True
    )
    what = listing.add_mutually_exclusive_group()
    what.add_argument("--diff", metavar="CHECKPOINT", type=_not_empty, help="show what changed in it")
    what.add_argument("--delete", metavar="CHECKPOINT", type=_not_empty, help="delete it for good")
    listing.add_argument(
        "--base", metavar="CHECKPOINT", default="", help="for --diff; default: the one before"
    )
    listing.add_argument("--stat", action="store_true", help="for --diff: a line for each path")
    undo = _command(
        commands, "undo", "checkpoints:undo", "revert the last action that changed files", "chat", json=True
    )
    undo.add_argument(
        "--to", metavar="CHECKPOINT", type=_not_empty, help="restore this whole checkpoint instead"
    )
    _requester_option(undo)
    fork = _command(
        commands,
        "fork",
        "checkpoints:fork",
        "start a new chat on a copy of a chat's files",
        "chat",
        "new_chat",
        json=True,
    )
    fork.add_argument(
        "--from", dest="checkpoint", metavar="CHECKPOINT", type=_not_empty, help="default: as they are now"
    )

    artifacts = _group(commands, "artifacts", "keep files apart from their chat")
    _command(
        artifacts,
        "put",
        "artifacts:put",
        "keep a sandbox's file, and print its id",
        "chat",
        "path",
        json=True,
    )
    kept = _command(artifacts, "list", "artifacts:ls", "list them", json=True)
    kept.add_argument("chat", metavar="CHAT", nargs="?", default="", help="default: every chat's")
    _command(artifacts, "get", "artifacts:get", "copy one to a file (to stdout: -)", "id", "file")
    link = _command(artifacts, "link", "artifacts:link", "print a URL that needs no key", "id", json=True)
    link.add_argument(
        "--gateway", metavar="URL", default="http://127.0.0.1:7480", help="default: %(default)s"
    )
    _command(artifacts, "rm", "artifacts:rm", "delete one for good", "id")
    _requester_option(fork)
    for each, what_lasts in ((fork, "its lease"), (link, "the link")):
        each.add_argument("--ttl", metavar="SECONDS", type=_seconds, help=f"how long {what_lasts} lasts")


def _approval_commands(commands: Any) -> None:
    check = _command(
        commands, "check", "check:check", 'judge {"command": ...} lines from stdin, and run none of them'
    )
    _sandbox_options(check)

    tickets = _group(commands, "tickets", "decide on held actions")
    listing = _command(tickets, "list", "approvals:ls", "list pending tickets", json=True)
    listing.add_argument("--all", action="store_true", help="closed ones too")
    _command(tickets, "show", "approvals:show", "print a ticket whole", "id", json=True)
    approve = _command(tickets, "approve", "approvals:approve", "let a held action run", "id", json=True)
    approve.add_argument(
        "--remember", action="store_true", help="its rule, or its host, no longer asks in that sandbox"
    )
    reject = _command(tickets, "reject", "approvals:reject", "refuse a held action", "id", json=True)
    for each in (approve, reject):
        each.add_argument("-m", "--comment", metavar="TEXT", default="")
        each.add_argument("--user", metavar="NAME", default="", help="the person who decides")

    reviewer = _command(
        commands, "reviewer", "reviewer:reviewer", "have a model explain tickets, and approve routine ones"
    )
    reviewer.add_argument(
        "--base-url", metavar="URL", help="an OpenAI-compatible endpoint; default: OPENAI_BASE_URL"
    )
    reviewer.add_argument("--model", metavar="NAME", help="default: the first that the endpoint lists")
    reviewer.add_argument(
        "--timeout", metavar="SECONDS", type=_seconds, default=60, help="for each answer; default: 60"
    )

    audit = _group(commands, "audit", "read and check the audit log")
    records = _command(audit, "list", "approvals:audit", "print the records", json=True)
    for each in (listing, records):
        each.add_argument("--chat", metavar="CHAT", default="", help="only this chat's")
    records.add_argument("-n", "--limit", metavar="N", type=_count, help="only the newest N; default: all")
    verify = _command(audit, "verify", "approvals:verify", "check the hash chain, and print its head")
    verify.add_argument(
        "--head", metavar="HASH", help="an earlier head or seal, which must still be in the chain"
    )
    verify.add_argument("--seal", action="store_true", help="print its seal, which outlasts erasures")


def _task_commands(commands: Any) -> None:
    console = _command(commands, "console", "console:console", "a live inbox of tickets and escalated tasks")
    console.add_argument(
        "--remind-after", metavar="SECONDS", type=_seconds, help="mark what has waited that long, and ring"
    )
    tasks = _group(commands, "task", "submit, follow and settle tasks")
    submit = _command(tasks, "submit", "tasks:submit", "submit a task, and print its id", "text", json=True)
    for option, metavar, meaning in (
        ("--agent-id", "ID", "for the sandbox that a built-in agent works in"),
        ("--profile", "NAME", "for that sandbox"),
        ("--chain", "NAME", "the config's chain of agents to take it along; default: default"),
        ("--request-id", "ID", "a repeat with the same one gives the same task"),
    ):
        submit.add_argument(option, metavar=metavar, default="", help=meaning)
    submit.add_argument("--user", metavar="NAME", default="", help="the person who asks")
    submit.add_argument("--wait", action="store_true", help="until it ends, and print it")
    listing = _command(tasks, "list", "tasks:ls", "list tasks", json=True)
    listing.add_argument("--state", action="append", help="such as human_working; repeatable")
    listing.add_argument(
        "--overdue",
        metavar="SECONDS",
        type=_seconds,
        help="only those that have waited that long for an answer",
    )
    for each in (submit, listing):
        each.add_argument("--chat", metavar="CHAT", default="")
    _command(tasks, "show", "tasks:change", "print a task with its history", "id", json=True)
    claim = _command(tasks, "claim", "tasks:change", "keep other operators from settling it", "id", json=True)
    claim.add_argument("--take-over", action="store_true", help="even from another operator")
    release = _command(tasks, "release", "tasks:change", "give up a claim", "id", json=True)
    reply, follow_up, hand_back = (
        _command(tasks, name, "tasks:say", summary, "id", json=True)
        for name, summary in (
            ("reply", "send the requester a message, and keep the task"),
            ("follow-up", "send the operators a message, as the requester"),
            ("hand-back", "give a task back to an agent, with an instruction"),
        )
    )
    for each in (reply, follow_up, hand_back):
        each.add_argument("text", metavar="TEXT", nargs="?")
        each.add_argument(
            "--file", metavar="FILE", type=Path, action="append", default=[], help="send it too; repeatable"
        )
        each.add_argument("--request-id", metavar="ID", default="", help="a repeat with it sends nothing")
    hand_back.add_argument("--agent", metavar="NAME", default="", help="default: the first of its chain")
    _command(
        tasks,
        "download",
        "tasks:download",
        "save a message's file; FILE may be a folder, or -",
        "id",
        "name",
        "file",
    )
    look = _command(tasks, "look", "tasks:look", "list or print the files in a task's sandbox", "id")
    look.add_argument("path", metavar="PATH", nargs="?", help="default: the workspace, and what has run")
    resolve = _command(
        tasks, "resolve", "tasks:change", "complete a task that is with a person", "id", "text", json=True
    )
    fail = _command(
        tasks, "fail", "tasks:change", "fail a task that is with a person", "id", "reason", json=True
    )
    for each in (console, claim, release, reply, follow_up, hand_back, look, resolve, fail):
        each.add_argument("--user", metavar="NAME", default="", help="the person for whom the key acts")
    _command(tasks, "rm", "tasks:rm", "delete a task, with its messages and files", "id")
    _command(tasks, "cancel", "tasks:change", "end a task, whoever has it", "id", json=True)
    _command(tasks, "recover", "tasks:change", "resume a task now, after a crash", "id", json=True)


def _run_command(commands: Any) -> None:
    run = _command(commands, "run", "one_shot:run", "run one command in a sandbox of its own, with no master")
    _sandbox_options(run)
    _dev_option(run)
    _image_options(run)
    run.add_argument("--staged", action="store_true", help="keep changes apart from the folder, and then ask")
    outcome = run.add_mutually_exclusive_group()
    outcome.add_argument("--apply", action="store_true", help="write staged changes to the folder at the end")
    outcome.add_argument("--patch", metavar="FILE", type=_not_empty, help="save them there at the end")
    _execution_options(run, shells=False)


def _build(*, only_run: bool) -> _Parser:
    parser = _Parser(prog="sandward", description="Sandboxes for AI agents that are not trusted.")
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version, and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    if only_run:  # The other commands' grammar would add a twentieth to its time.
        _run_command(commands)
        return parser

    serve = _command(commands, "serve", "serve:serve", "run the master")
    parts = serve.add_mutually_exclusive_group()
    parts.add_argument("--only", choices=["escalation"], help="serve that alone")
    parts.add_argument("--gateway", action="store_true", help="run the gateway too")
    gateway = _command(commands, "gateway", "gateway:gateway", "serve every method over HTTP, and relay gRPC")
    gateway.add_argument("--listen", metavar="HOST:PORT", help="default: 127.0.0.1:7480")
    for each in (serve, gateway):
        each.add_argument(
            "--e2b", metavar="HOST:PORT", help="also serve E2B's protocol there, with the gateway"
        )
        each.add_argument(
            "--config",
            metavar="FILE",
            type=Path,
            help="default: SANDWARD_CONFIG, else config.yaml in SANDWARD_HOME",
        )
    bot = _command(commands, "bot", "bot:bot", "run a chat bot")
    bot.add_argument("platform", choices=["matrix", "max", "telegram"])
    bot.add_argument("--config", metavar="FILE", type=Path, help="default: PLATFORM.yaml in SANDWARD_HOME")
    mcp = _command(commands, "mcp", "mcp:mcp", "give an MCP client a sandbox's tools, over stdio")
    mcp.add_argument("--chat", metavar="CHAT", help="default: one for each workspace")
    mcp.add_argument("--interpreter", action="store_true", help="offer the tool run_code too")
    _sandbox_options(mcp)
    _command(commands, "doctor", "doctor:doctor", "say which backends work here, and how to mend the others")

    _run_command(commands)

    create = _command(
        commands, "create", "sandboxes:create", "create or reuse a chat's sandbox", "chat", json=True
    )
    _requester_option(create)
    create.add_argument("--agent-id", metavar="ID", default="", help="its AGENT_ID variable")
    _sandbox_options(create)
    _dev_option(create)
    _image_options(create)
    create.add_argument("--staged", action="store_true", help="keep changes apart from the folder")
    create.add_argument("--ttl", metavar="SECONDS", type=_seconds, help="how long its lease lasts")
    listing = _command(commands, "ls", "sandboxes:ls", "list live sandboxes", json=True)
    which = listing.add_mutually_exclusive_group()
    which.add_argument("--all", action="store_true", help="deleted and failed ones too")
    which.add_argument("--watch", action="store_true", help="and then each that changes, a line at a time")
    for each, meaning in ((create, "give it this label"), (listing, "only those with this label")):
        each.add_argument(
            "--label", metavar="NAME=VALUE", type=_variable, action="append", default=[], help=meaning
        )
    create.add_argument(
        "--timeout", metavar="SECONDS", type=_seconds, help="then it expires, whatever its leases"
    )
    show = _command(commands, "show", "sandboxes:show", "describe a sandbox", "chat", json=True)
    show.add_argument("--id", action="store_true", help="CHAT is a sandbox's id, such as E2B's SDKs show")
    _command(commands, "start", "sandboxes:start", "start a stopped sandbox", "chat", json=True)
    _command(
        commands, "stop", "sandboxes:stop", "end a sandbox's processes, and keep its files", "chat", json=True
    )
    _command(commands, "pause", "sandboxes:pause", "freeze a sandbox's processes", "chat", json=True)
    _command(commands, "resume", "sandboxes:resume", "let a paused sandbox go on", "chat", json=True)
    _command(commands, "rm", "sandboxes:rm", "delete a sandbox, and keep the chat's files", "chat")

    execute = _command(commands, "exec", "actions:execute", "run a command in a chat's sandbox", "chat")
    _execution_options(execute, shells=True)
    _requester_option(execute)
    _code_commands(commands)
    _command(commands, "ps", "actions:ps", "list a sandbox's actions", "chat", json=True)
    logs = _command(commands, "logs", "actions:logs", "print an action's output so far", "chat", "action")
    logs.add_argument("-f", "--follow", action="store_true", help="go on until the action ends")
    logs.add_argument("--offset", metavar="BYTES", type=_offset, default=0)
    kill = _command(
        commands, "kill", "actions:kill", "end an action and all that it started", "chat", "action"
    )
    kill.add_argument("--signal", metavar="NAME", default="KILL", help="send it this signal instead")

    _command(
        commands, "upload", "files:upload", "copy in a file, a folder or stdin (-)", "chat", "local", "remote"
    )
    _command(
        commands,
        "download",
        "files:download",
        "copy out a folder or a file (to stdout: -)",
        "chat",
        "remote",
        "local",
    )

    forward = _command(
        commands, "forward", "forward:forward", "open a local port to a server in a sandbox", "chat"
    )
    forward.add_argument("port", metavar="PORT", type=_port)
    forward.add_argument(
        "--local-port", metavar="PORT", type=_port, help="default: the same one, else a free one"
    )

    workspaces = _group(commands, "workspaces", "show and free the files that chats keep")
    _command(workspaces, "list", "workspaces:ls", "list them, largest first", json=True)
    _command(workspaces, "rm", "workspaces:rm", "remove a chat's files for good", "chat")

    _chat_commands(commands)
    _checkpoint_commands(commands)
    _image_commands(commands)
    _policy_commands(commands)
    _approval_commands(commands)
    _task_commands(commands)

    sign_in = _command(commands, "sign-in", "sign_in:sign_in", "print a one-time link to the web console")
    sign_in.add_argument("--url", help="the gateway's; default: that of `serve --gateway` on this machine")

    keys = _group(commands, "keys", "manage API keys")
    new_key = _command(
        keys, "create", "keys:create", "make a key, and print its token once", "name", json=True
    )
    new_key.add_argument(
        "--role",
        action="append",
        help="service (the default), operator, admin, viewer or reviewer; repeatable",
    )
    new_key.add_argument("--e2b", action="store_true", help="print it as E2B's SDKs want it, for E2B_API_KEY")
    key_list = _command(keys, "list", "keys:ls", "list keys", json=True)
    key_list.add_argument("--all", action="store_true", help="revoked ones too")
    revoke = _command(
        keys, "revoke", "keys:revoke", "end a key, given by id or name, and its leases", "key", json=True
    )
    for each in (new_key, key_list, revoke):
        each.add_argument(
            "--tenant", metavar="NAME", default="", help="one in the config; default: your key's"
        )
    return parser

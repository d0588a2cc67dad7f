"""Destruction on another machine, known by its shape: a destructive verb that is given to a remote client.

No list of programs could be whole, so this goes by words. It is for where a network could carry them.
"""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from agent_service.gate.findings import Harm, Risk
from agent_service.gate.programs.call import Call
from agent_service.gate.values import is_known, readable

_VERBS = frozenset(
    """
    ban cancel deactivate decommission del delete deprecate deprovision deregister destroy disable drop erase
    evict expunge flush kill nuke obliterate prune publish purge refund remove retire revoke rm rollback
    teardown terminate trash truncate undeploy unpublish unregister wipe yank
    """.split()  # noqa: SIM905
)
# Containers, frames and processes have methods of these names.
_ALSO_LOCAL = {"cancel", "del", "disable", "drop", "flush", "kill", "remove", "rm", "terminate", "truncate"}
# What follows one of these is a name, or a topic.
_HARMLESS = re.compile(
    "add|build|create|describe|get|help|info|install|list|logs?|ls|new|search|show|test|view"
)
_LOCAL_TOOLS = {"edit", "editor", "find", "grep", "lint", "search", "test", "tests"}
_FLAG = re.compile("--(delete|destroy|drop|publish|purge|remove|wipe)(-[a-z-]+)?")
_WORD = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FILE_NAME = re.compile(r".*\.\w{1,4}")
_SUBCOMMANDS = 4
_READ_CHARACTERS = 16 * 1024
_BODY_OPTIONS = "-d --data --data-raw --data-binary --data-urlencode --json -F --form --post-data --body-data"
_IN_A_REQUEST = re.compile(
    r"""\b(?:_?method|action|op|operation|command|cmd|x-amz-target|x-http-method(?:-override)?)\\?["']?"""
    r"""\s{0,4}[:=]\s{0,4}\\?["']?([\w.:-]{1,80})|\b(drop|truncate|delete)\s(?:table|database|schema|from)\b""",
    re.IGNORECASE,
)
_GRAPHQL_FIELD = re.compile(r"(\w{1,80})\s{0,4}[({]")
_URL = re.compile(r"(?i)(?:https?|wss?|ftps?|amqps?|rediss?|mongodb|nats)://\S*")
_REMOTE_LIBRARIES = re.compile(
    r"(?i)\b(boto3?|botocore|aws|google\.cloud|google-cloud|googleapis|googleapiclient|azure|kubernetes|stripe"
    r"|twilio|github|octokit|gitlab|slack|firebase|supabase|cloudflare|digitalocean|hcloud|openstack|minio|jira"
    r"|elasticsearch|opensearch|huggingface|pinecone|ftplib|imaplib|paramiko)"
)
_ANY_CLIENT = re.compile(r"(?i)client|connect|session|token|api_?key|\b(requests|httpx|urllib|fetch|axios)\b")


def may_be_client(folder: str, name: str) -> bool:
    """For a program that has no rule. A project's own script is taken not to be, and so is a search tool."""
    return (not folder or folder.endswith("bin")) and _LOCAL_TOOLS.isdisjoint(_words(name))


def judge_client(call: Call) -> None:
    """For a program that may be another machine's client, and a form of it that no rule knows."""
    for word in call.operands[:_SUBCOMMANDS]:
        if _HARMLESS.fullmatch(word):
            return
        if not (re.search(r"[/\s=]", word) or _FILE_NAME.fullmatch(word)) and _is_destructive(word):
            _report(call, word)
            return
    for flag in filter(_FLAG.fullmatch, call.arguments.options):
        _report(call, flag)


def judge_request(call: Call) -> None:
    """For curl and its kind."""
    arguments = call.arguments
    given = [*arguments.values(*_BODY_OPTIONS.split(), "-H", "--header", "-f", "--field"), *call.operands[1:]]
    texts = [_file_text(call, each[1:]) if each.startswith("@") else each for each in given]
    methods = {each.upper() for each in arguments.values("-X", "--request", "--method")}
    sends = arguments.values(*_BODY_OPTIONS.split(), "-f", "--field") or arguments.has("--post-file")
    as_operands = "operands" in call.program.details and len(call.operands) > 1
    if verb := _verb_of(
        call.operands, texts, changes=bool(methods - {"GET", "HEAD"} or sends or as_operands)
    ):
        _report(call, verb)


def judge_code(call: Call, names: Iterable[str], texts: list[str], libraries: str) -> None:
    """For inline code: the names that it calls, its strings, and what it imports."""
    walls, names = call.judge.walls, list(names)
    urls = [url for text in texts for url in _URL.findall(text)]
    by_url = any(map(walls.may_reach, urls))
    any_client = walls.is_open and _ANY_CLIENT.search(" ".join([libraries, *names]))
    if not (by_url or any_client or _REMOTE_LIBRARIES.search(libraries)):
        return
    called = (name for name in names if name not in _ALSO_LOCAL and _words(name)[:1] and _is_call(name))
    changes = not {"post", "put", "patch"}.isdisjoint(each.lower() for each in (*names, *texts))
    method = "DELETE" * ("DELETE" in texts)
    if verb := next(called, "") or method or _verb_of(urls, texts, changes=changes):
        _report(call, verb)


def _is_call(name: str) -> bool:
    return _words(name)[0] in _VERBS and not re.match(
        "(?i)(remove|drop)_?(prefix|suffix|na|dup|dirs|list)", name
    )


def _verb_of(urls: list[str], texts: list[str], *, changes: bool) -> str:
    found = []
    for url in urls:
        path, _, query = unquote(url).partition("?")
        texts = [*texts, query]
        # The last part names what is done; or the one before, if an id follows.
        found += re.split("[/:]", path.partition("://")[2] or path)[1:][-2:] if changes else []
    for text in (each[:_READ_CHARACTERS] for each in texts):
        found += ["".join(groups) for groups in _IN_A_REQUEST.findall(text)]
        found += _GRAPHQL_FIELD.findall(text.partition("mutation")[2])
    return next(filter(_is_destructive, found), "")


def _file_text(call: Call, path: str) -> str:
    text = call.stdin if path == "-" else call.judge.effects.content(path, call.scope)
    return call.judge.effects.texts.loaded(text or "")


def _words(name: str) -> list[str]:
    return [each.lower() for each in _WORD.findall(name[:200])]


def _is_destructive(name: str) -> bool:
    """As in delete-bucket, apps:destroy, deleteProject and Service.DeleteTable."""
    parts = [_words(each) for each in re.split("[.:]", name)] if is_known(name) else []
    return any(
        words and not _HARMLESS.fullmatch(words[0]) and {words[0], words[-1]} & _VERBS for words in parts
    )


def _report(call: Call, verb: str) -> None:
    reason = f"may tell another machine to `{readable(verb[:80])}`, which can't be taken back"
    call.judge.report(Risk.P1, f"{call.name}.remote", reason, Harm.REMOTE)

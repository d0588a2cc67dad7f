"""Statements for database clients."""

import re

from agent_service.gate.findings import Harm, Risk
from agent_service.gate.programs.call import Call, Handler

_NOT_CODE = re.compile(r"""'(?:[^']|'')*+'|"[^"]*+"|`[^`]*+`|--.*|/\*(?!!)[\s\S]*?(?:\*/|\Z)""")
_START = r"(?:^|[;()]|\$\$|\b(?:begin|then|else|loop|analyze)\b|/\*!\d*)\s*+"
_DESTRUCTIVE = (
    (Risk.P0, "drop", "drops part of a database", r"\bdrop\s+(?!not\b|default\b)\w"),
    (Risk.P0, "truncate", "empties a table", _START + r"truncate\s+\w"),
    (Risk.P0, "delete-all", "deletes every row", r"\bdelete\s+from\b(?![^;]{0,500}\bwhere\b)"),
    (
        Risk.P0,
        "update-all",
        "overwrites every row",
        _START + r"update\s[^;]{0,300}?\bset\b(?![^;]{0,500}\bwhere\b)",
    ),
    (Risk.P1, "delete", "deletes rows", r"\bdelete\s+from\b|" + _START + r"delete\s+\w"),
    (
        Risk.P1,
        "update",
        "overwrites rows",
        _START + r"(update\s[^;]{0,300}?\bset|replace\s+into|merge\s+into|insert\s+or\s+replace)\b",
    ),
    (
        Risk.P1,
        "stop",
        "stops a server or a session",
        r"\bpg_(terminate|cancel)_backend\b|" + _START + r"(shutdown|kill\s)",
    ),
    (
        Risk.P1,
        "grants",
        "changes who may use a database",
        _START + r"(revoke|grant|alter\s+(system|user|role))\b",
    ),
    (
        Risk.P1,
        "dynamic",
        "runs a statement that it builds",
        _START + r"(execute|prepare|call)\b|\\gexec|\b(to|from)\s+program\b",
    ),
)
_CHANGES = re.compile(r"\b(insert|create|alter|vacuum|copy|import|reindex)\b", re.IGNORECASE)
_META_COMMAND = re.compile(r"^[ \t]*(\\!|\\ir?\b|\\o\b|\.\w+|system\b|source\b)[ \t]*(.*)", re.MULTILINE)
_MONGO = re.compile(
    r"\.\s*(drop\w*|delete(One|Many)|remove|updateMany|replaceOne|findOneAnd(Delete|Replace)|shutdownServer)\s*\("
)


def judge_sql(call: Call, text: str, *, scratch: bool = False) -> None:
    code = _strip(text)
    for risk, rule, reason, pattern in () if scratch else _DESTRUCTIVE:
        if re.search(pattern, code, re.IGNORECASE):
            call.judge.report(risk, f"sql.{rule}", reason, _harm(call))
    if scratch or _CHANGES.search(code):
        call.judge.report(Risk.P2, "sql.change", "changes a database")


def _harm(call: Call) -> Harm:
    """Some databases are reached over the web."""
    return Harm.REMOTE if call.program.default.harm == Harm.REMOTE else Harm.SERVER


def _strip(text: str) -> str:
    statements = re.sub(r"(?m)^[ \t]*[.\\](?!gexec).*", ";", text)
    return _NOT_CODE.sub(lambda found: " " if found[0].startswith(("--", "/*")) else " x ", statements)


def _statements(call: Call) -> list[str]:
    judge, arguments = call.judge, call.arguments
    texts: list[str | None] = [*arguments.values(*call.detail("code"))]
    texts += call.operands[1:] if "operands" in call.program.details else []
    for path in arguments.values(*call.detail("file")):
        texts.append(call.stdin if path == "-" else judge.effects.later_content(path, call.scope))
    if not texts and not arguments.has(*call.detail("no_input")):
        texts = [call.stdin]
    return [known for text in texts if (known := judge.code(text, call.name)) is not None]


def _sql(call: Call) -> None:
    effects, scratch = call.judge.effects, False
    if "operands" in call.program.details:
        database = call.operands[0] if call.operands else ":memory:"
        scratch = database == ":memory:" or effects.is_scratch(database, call.scope, follow=True)
    pending = _statements(call)
    while pending:
        text = pending.pop()
        judge_sql(call, text, scratch=scratch and "attach" not in text.lower() and ".open" not in text)
        for command, argument in _META_COMMAND.findall(text):
            path = argument.strip("'\"; ").rpartition(" ")[2]
            if command in ("\\!", ".shell", ".system", "system"):
                call.judge.script(argument, call.scope, "", call.name)
            elif command in ("\\i", "\\ir", ".read", "source"):
                pending += filter(None, [call.judge.code(effects.later_content(path, call.scope), path)])
            elif command in ("\\o", ".output", ".once", ".backup", ".save") and path not in ("", "stdout"):
                effects.replace(call.name, path, call.scope)
            elif command == ".restore" and not scratch:
                call.judge.report(Risk.P0, "sql.restore", "replaces a whole database", _harm(call))


def _mongo(call: Call) -> None:
    scripts = [
        call.judge.effects.later_content(path, call.scope) for path in call.operands if path.endswith(".js")
    ]
    texts = [call.judge.code(each, call.name) or "" for each in scripts] if scripts else _statements(call)
    for text in texts:
        if found := _MONGO.search(text):
            call.judge.report(
                Risk.P0 if "drop" in found[1] else Risk.P1, "mongo.delete", f"calls {found[1]}", Harm.SERVER
            )


def _redis(call: Call) -> None:
    """With no command, it reads commands from its input."""
    for line in (call.judge.code(call.stdin, call.name) or "").splitlines():
        if line.split():
            call.judge.invoke([call.name, "--", *line.split()], call.scope, "")


HANDLERS: dict[str, Handler] = {"sql": _sql, "mongo": _mongo, "redis": _redis}

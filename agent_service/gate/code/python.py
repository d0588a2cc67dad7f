"""Inline Python: finds the calls that delete, overwrite, kill or run something."""

import ast
import collections
import os
import re
import warnings

from agent_service.gate.code.python_versions import fails_in_any_python
from agent_service.gate.code.sql import judge_sql
from agent_service.gate.findings import Harm, Risk
from agent_service.gate.programs.call import Call
from agent_service.gate.programs.remote import judge_code
from agent_service.gate.values import BELOW, FRAGMENT, UNKNOWN, Glob, from_outside, is_unknown

_DELETES = {"os.remove", "os.unlink", "os.rmdir", "os.removedirs", "shutil.rmtree", "send2trash.send2trash"}
_MOVES = {"os.rename", "os.renames", "os.replace", "shutil.move"}
_COPIES = {"shutil.copy", "shutil.copy2", "shutil.copyfile", "shutil.copytree"}
_OPENS = {
    "open",
    "io.open",
    "codecs.open",
    "gzip.open",
    "bz2.open",
    "lzma.open",
    "tarfile.open",
    "zipfile.ZipFile",
}
_KILLS = {"os.kill", "os.killpg", "signal.pthread_kill"}
_RUNS = re.compile(
    r"os\.(system|popen)|subprocess\.(run|call|check_\w+|Popen|get\w*output)|pty\.spawn|pexpect\.\w+"
)
_EXECS = re.compile(r"os\.(exec|spawn|posix_spawn)\w*|asyncio\.create_subprocess_\w+|code\.interact")
_SAME_PATH = re.compile(
    r"str|os\.fspath|os\.path\.(abspath|realpath|normpath|expanduser)|.*\.(resolve|absolute|expanduser)"
)
_JOINS = {"os.path.join", "pathlib.Path", "pathlib.PosixPath"}
_WRITING_METHODS = {"to_csv", "to_json", "to_parquet", "to_pickle", "savefig"}
# Which argument is the file.
_SAVES = {
    "numpy.save": 0,
    "numpy.savetxt": 0,
    "torch.save": 1,
    "joblib.dump": 1,
    "urllib.request.urlretrieve": 1,
}
# Their values can be part of a file's name, and never climb out of its folder.
_NAME_PARTS = re.compile(
    r"int|len|os\.get(p?pid|e?[ug]id)|time\.(time|monotonic)(_ns)?|uuid\.uuid[14]|secrets\.token_(hex|urlsafe)"
    r"|random\.(random|randint|randrange|getrandbits)|.*\.(hex|hexdigest|timestamp|isoformat)"
)
_MAX_DEPTH = 24
_MAX_CONSTANT_CHARACTERS = 4096


def judge_python(call: Call, source: str, arguments: list[str], *, certain_only: bool = False) -> None:
    """With `certain_only`, a path or a command that can't be worked out is let be."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(re.sub("[\1-\3]", "\ue000", source))
    except (SyntaxError, ValueError, MemoryError) as error:
        if not certain_only and fails_in_any_python(call.name, source, error):
            call.judge.report(
                Risk.P3, "syntax-error", "has a syntax error in its Python, so none of that runs"
            )
        elif not certain_only:
            call.judge.unreadable("its Python has a syntax error")
        return
    _Reader(call, module, arguments, certain_only).judge()


class _Reader:
    def __init__(self, call: Call, module: ast.Module, arguments: list[str], certain_only: bool) -> None:
        self._call, self._arguments, self._certain_only = call, arguments, certain_only
        self._scope = call.scope
        self._nodes = list(ast.walk(module))
        self._imports: dict[str, str] = {}
        self._star_imports: list[str] = []
        self._uses_psutil = any(isinstance(node, ast.alias) and node.name == "psutil" for node in self._nodes)
        self._in_memory = any(getattr(node, "value", "") == ":memory:" for node in self._nodes)
        self._read: set[str] = set()
        self._values: dict[str, ast.expr] = {}
        bindings: collections.Counter[str] = collections.Counter()
        for node in self._nodes:
            match node:
                case ast.Import(names):
                    self._imports.update({each.asname: each.name for each in names if each.asname})
                case ast.ImportFrom(str(package), names):
                    self._imports.update(
                        {each.asname or each.name: f"{package}.{each.name}" for each in names}
                    )
                    self._star_imports += [package for each in names if each.name == "*"]
                case ast.Name(name, ast.Store()) | ast.arg(name):
                    bindings[name] += 1
                case (
                    ast.Assign([ast.Name(name)], value)
                    | ast.withitem(value, ast.Name(name))
                    | ast.For(ast.Name(name), ast.Call() as value)
                    | ast.comprehension(ast.Name(name), ast.Call() as value)
                ):
                    self._values[name] = value
        self._values = {name: value for name, value in self._values.items() if bindings[name] == 1}

    def judge(self) -> None:
        calls = [node for node in self._nodes if isinstance(node, ast.Call)]
        for node in calls:
            if self._name(node.func) == "os.chdir":
                places = self._call.judge.effects.paths(self._argument(node, 0), self._scope)
                self._scope = self._scope.moved_to([*self._scope.directories, *places])
        # A file that it reads and then writes is being edited, not replaced.
        self._read = {path for node in calls for path, mode in self._opened(node) if "w" not in mode}
        self._read.discard(UNKNOWN)
        for node in sorted(calls, key=lambda node: (node.lineno, node.col_offset)):
            self._judge_call(node, self._name(node.func))
        if self._call.judge.walls.carries and not self._certain_only:
            self._judge_remote(calls)
        called = {id(node.func) for node in calls}
        for other in self._nodes:
            if (
                isinstance(other, ast.Attribute | ast.Name)
                and id(other) not in called
                and self._name(other) in _DELETES
            ):
                self._delete(UNKNOWN, wide=False)  # As in map(os.remove, paths).

    def _judge_remote(self, calls: list[ast.Call]) -> None:
        """By what it calls and what it passes, so that code which it only writes to a file doesn't count."""
        methods = [
            node.func.attr if isinstance(node.func, ast.Attribute) else getattr(node.func, "id", "")
            for node in calls
            if not self._name(node.func).startswith(("os.", "shutil.", "numpy."))
        ]
        given = (part for node in calls for part in (*node.args, *(each.value for each in node.keywords)))
        texts = [
            self._text(each) for part in given for each in (part, *getattr(self._bound(part), "values", ()))
        ]
        imports = (node for node in self._nodes if isinstance(node, ast.Import | ast.ImportFrom))
        one_line = [each for each in texts if "\n" not in each or each.lstrip().startswith("mutation")]
        judge_code(self._call, methods, one_line, " ".join(map(ast.unparse, imports)))

    def _judge_call(self, node: ast.Call, name: str) -> None:
        judge, first = self._call.judge, self._argument(node, 0)
        method, owner = (
            (node.func.attr, node.func.value) if isinstance(node.func, ast.Attribute) else ("", None)
        )
        if name in _DELETES:
            self._delete(first, wide=name == "shutil.rmtree")
        elif method in ("unlink", "rmdir", "rmtree"):
            self._delete(self._text(owner), wide=method == "rmtree")
        elif name in _MOVES or name in _COPIES:
            self._run(["mv" if name in _MOVES else "cp", "--", first, self._argument(node, 1)])
        elif method in ("rename", "replace") and len(node.args) == 1 and self._is_path(owner):
            self._run(["mv", "-T", "--", self._text(owner), first])
        elif name == "os.truncate" or (name == "os.open" and "O_TRUNC" in ast.dump(node)):
            self._write(first, replacing=True)
        elif name in _KILLS or (method in ("kill", "terminate") and self._uses_psutil):
            if not self._certain_only and self._argument(node, 1) != "0":
                judge.report(Risk.P1, "python.kill", "signals a process", Harm.PROCESSES)
        elif _RUNS.fullmatch(name):
            self._subprocess(node)
        elif name in ("exec", "eval") and not is_unknown(first):
            with judge.nested():
                judge_python(self._call, first, self._arguments, certain_only=self._certain_only)
        elif (
            name in ("exec", "eval") or _EXECS.fullmatch(name) or name.endswith(UNKNOWN)
        ) and not self._certain_only:
            judge.unreadable("its Python runs code that it builds")
        elif method in ("execute", "executescript", "executemany") and not self._certain_only:
            judge_sql(self._call, first, scratch=self._in_memory)
        elif not self._certain_only and self._deletes_rows(node, method):
            over_http = name.endswith(("requests.delete", "httpx.delete")) and judge.walls.may_reach(first)
            judge.report(
                Risk.P1, "python.database", f"calls {method}", Harm.REMOTE if over_http else Harm.SERVER
            )
        for path, mode in self._opened(node):
            if set(mode) & set("wax+\0"):
                self._write(path, replacing=bool(set(mode) & set("w\0")) and path not in self._read)

    def _deletes_rows(self, node: ast.Call, method: str) -> bool:
        if method != "delete":
            return method in ("drop_all", "flushall", "flushdb", "drop_database", "delete_many")
        called = ast.unparse(node.func)
        return called in ("requests.delete", "httpx.delete") or (
            ".objects." in called and not self._in_memory
        )

    def _opened(self, node: ast.Call) -> list[tuple[str, str]]:
        """The path that a call reads or writes, with the mode."""
        if self._name(node.func) in _OPENS:
            return [(self._argument(node, 0, "file"), self._argument(node, 1, "mode", "r"))]
        if self._name(node.func) in _SAVES:
            path = self._argument(node, _SAVES[self._name(node.func)])
            return [] if is_unknown(path) else [(path, "w")]
        match node.func:
            case ast.Attribute(owner, "open") if self._is_path(owner):
                return [(self._text(owner), self._argument(node, 0, "mode", "r"))]
            case ast.Attribute(owner, "read_text" | "read_bytes" | "write_text" | "write_bytes" as method):
                return [(self._text(owner), method[0])]
            case ast.Attribute(_, method) if method in _WRITING_METHODS and node.args:
                return [(path, "w")] if not is_unknown(path := self._text(node.args[0])) else []
        return []

    def _subprocess(self, node: ast.Call) -> None:
        command = (
            node.args[0]
            if node.args
            else next((each.value for each in node.keywords if each.arg == "args"), None)
        )
        command = command and self._bound(command)
        if isinstance(command, ast.Call) and self._name(command.func).endswith("split"):
            command = command.args[0] if command.args else getattr(command.func, "value", None)
        scope = self._scope.moved_to(
            self._call.judge.effects.paths(self._argument(node, 99, "cwd", "."), self._scope)
        )
        if isinstance(command, ast.List | ast.Tuple):
            words = [self._text(each) for each in command.elts]
            if not (self._certain_only and any(map(is_unknown, words))):
                self._call.judge.invoke(words, scope, UNKNOWN)
        elif not (self._certain_only and is_unknown(self._text(command))):
            self._call.judge.script(self._text(command), scope.for_new_shell(None), UNKNOWN, "a subprocess")

    def _run(self, words: list[str]) -> None:
        if not (self._certain_only and any(map(is_unknown, words))):
            self._call.judge.invoke(words, self._scope, "")

    def _delete(self, path: str, *, wide: bool) -> None:
        effects = self._call.judge.effects
        if not self._certain_only or (not is_unknown(path) and effects.exists(path, self._scope)):
            effects.delete("python", path, self._scope, wide=wide)

    def _write(self, path: str, *, replacing: bool) -> None:
        if not (self._certain_only and is_unknown(path)):
            self._call.judge.effects.write("python", path, self._scope, replacing=replacing)

    def _argument(self, node: ast.Call, position: int, keyword: str = "", default: str = UNKNOWN) -> str:
        given = [
            *node.args[position : position + 1],
            *(each.value for each in node.keywords if each.arg == keyword),
        ]
        return self._text(given[0]) if given else default

    def _is_path(self, node: ast.expr | None) -> bool:
        node = node and self._bound(node)
        return isinstance(node, ast.BinOp | ast.Call) and "Path" in ast.unparse(node).partition("(")[0]

    def _name(self, node: ast.expr | None, depth: int = 0) -> str:
        """The dotted name of what an expression refers to, through imports and assignments."""
        match node:
            case _ if depth > _MAX_DEPTH:
                return ""
            case ast.Name(name) if name in self._values and name not in self._imports:
                return self._name(self._values[name], depth + 1)
            case ast.Name(name):
                starred = (f"{package}.{name}" for package in self._star_imports)
                dangerous = (
                    each for each in starred if each in _DELETES | _MOVES | _KILLS or _RUNS.fullmatch(each)
                )
                return self._imports.get(name) or next(dangerous, name)
            case ast.Attribute(owner, attribute):
                dotted = f"{self._name(owner, depth + 1)}.{attribute}"
                return dotted.removeprefix("builtins.").replace("posix.", "os.")
            case ast.Call(function, [target, *rest]):
                called = self._name(function, depth + 1)
                if called in ("__import__", "importlib.import_module"):
                    return self._text(target, depth + 1)
                if (
                    called == "getattr"
                    and rest
                    and (owner_name := self._name(target, depth + 1)) in ("os", "shutil")
                ):
                    return f"{owner_name}.{self._text(rest[0], depth + 1)}"
        return ""

    def _text(self, node: ast.expr | None, depth: int = 0) -> str:
        """The string or path that an expression comes to."""

        def text(inner: ast.expr) -> str:
            return self._text(inner, depth + 4)

        match node:
            case _ if depth > _MAX_DEPTH:
                return UNKNOWN
            case ast.Constant(str() | int() as value):
                return _as_read(str(value))
            case ast.Name(name) if name in self._values:
                return text(self._values[name])
            case ast.JoinedStr(parts):
                return "".join(map(text, parts[:16])) + UNKNOWN * (len(parts) > 16)
            case ast.FormattedValue(value):
                return text(value)
            case ast.BinOp(left, ast.Add() | ast.Div() as operator, right):
                return (
                    text(left) + text(right)
                    if isinstance(operator, ast.Add)
                    else os.path.join(text(left), text(right))
                )
            case ast.BinOp(ast.Constant(str(template)), ast.Mod(), right):
                return _filled(template, "%[sd]", list(map(text, getattr(right, "elts", [right])[:8])))
            case ast.Call(ast.Attribute(ast.Constant(str(template)), "format"), values, []):
                return _filled(template, r"\{\}", list(map(text, values[:8])))
            case ast.Attribute(owner, "hex") | ast.Subscript(owner, ast.Slice()) if text(owner) == FRAGMENT:
                return FRAGMENT
            case ast.Subscript(owner, ast.Constant(int(index))) if self._name(owner) == "sys.argv":
                return self._arguments[index - 1] if 0 < index <= len(self._arguments) else UNKNOWN
            case ast.Attribute(owner, "name") if "tempfile." in self._name(
                getattr(self._bound(owner), "func", None)
            ):
                return text(owner)
            case ast.Attribute() if self._name(node) == "sys.executable":
                return "python"
            case ast.Call():
                return self._call_text(node, [text(each) for each in node.args[:8]], depth)
        return UNKNOWN

    def _bound(self, node: ast.expr) -> ast.expr:
        return self._values.get(node.id, node) if isinstance(node, ast.Name) else node

    def _call_text(self, node: ast.Call, given: list[str], depth: int) -> str:
        name, owner = self._name(node.func), getattr(node.func, "value", None)
        if name in _JOINS:
            return os.path.join(*given or ["."])
        if _SAME_PATH.fullmatch(name):
            path = given[0] if given else self._text(owner, depth + 4)
            return self._scope.value("HOME") + path[1:] if path.startswith("~") else path
        if _NAME_PARTS.fullmatch(name) or (name.endswith(".strftime") and _is_plain_format(given)):
            return FRAGMENT
        if name in ("os.getcwd", "pathlib.Path.cwd"):
            return "."
        if name.startswith("tempfile.") and not any(each.arg == "dir" for each in node.keywords):
            return "/tmp" if name.endswith("gettempdir") else f"/tmp/tmp.{FRAGMENT}"
        if name in ("glob.glob", "glob.iglob") and given:
            found = Glob(given[0])
            found.pattern = given[0]
            return found
        if name.endswith((".glob", ".rglob", ".iterdir")):
            return os.path.join(self._text(owner, depth + 4), BELOW)
        return UNKNOWN


def _as_read(constant: str) -> str:
    """What lies past the limit is unknown, not absent. It may begin a command of its own."""
    rest = f"{UNKNOWN}\n{UNKNOWN}" * (len(constant) > _MAX_CONSTANT_CHARACTERS)
    return from_outside(constant[:_MAX_CONSTANT_CHARACTERS]).replace("\ue000", UNKNOWN) + rest


def _filled(template: str, slot: str, values: list[str]) -> str:
    pieces = re.split(slot, _as_read(template))
    if len(pieces) != len(values) + 1 or re.search("[%{}]", "".join(pieces)):
        return UNKNOWN
    return "".join(map("".join, zip(pieces, [*values, ""], strict=True)))


def _is_plain_format(given: list[str]) -> bool:
    return bool(given and re.fullmatch(r"(%[^Dcntx]|[\w:-])+", given[0]))

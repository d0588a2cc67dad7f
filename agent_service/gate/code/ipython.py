"""IPython's additions to Python: `!command`, `%magic`, `%%magic` and `name?`.

`as_python` turns them into calls on `get_ipython()`. The kernel runs that text in place of its own reading of
the cell, so the two can't differ. For the gate, `Effects` then turns such calls into plain Python that does
the same harm.
"""

import ast
import contextlib
import re
import shlex
import string
import textwrap
import warnings
from collections.abc import Callable, Container

_ESCAPED = re.compile(r"(\s*(?:[\w.,()\[\] ]+?=\s*)?)(!!?|%)(.*)", re.DOTALL)
_HELP = re.compile(r"(\s*)(?:(\?\??)([\w.]+)|([\w.]+)(\?\??))\s*")
# Each escape takes one more parse.
_MAX_PARSED_CHARACTERS, _MAX_LINE_CHARACTERS = 2**21, 2**14
_MAX_DEPTH = 8
# The gate reads so much of one string.
_PIECE_CHARACTERS = 4096

_HARMLESS = re.compile(
    r"matplotlib|p(info2?|doc|def|source|wd|recision)|who(s|_ls)?|lsmagic|(re|un)?load_ext|autoreload|xmode|reset"
    r"|html|HTML|markdown|latex|svg|SVG|javascript|js"
)
_PROGRAMS = {
    name: name for name in ("pip", "conda", "mamba", "uv", "ls", "cat", "cp", "mv", "rm", "mkdir", "rmdir")
}
_PROGRAMS |= {"ll": "ls", "run": "python3", "system": "", "sx": "", "!": ""}
_SCRIPTS = ("bash", "sh", "python", "python3", "perl", "ruby")
_SHELL_METHODS = ("system", "getoutput", "system_raw", "system_piped")
_TIMING_OPTIONS = re.compile(r"\s*(-[nrp] ?\d+\s+|-[oqtc]\s+|--no-raise-error\s+)*")


def parsed(source: str) -> ast.Module | None:
    with contextlib.suppress(SyntaxError, ValueError, MemoryError, RecursionError):
        return _parse(source)
    return None


def _parse(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def as_python(cell: str) -> str:
    """What is neither Python nor an escape is left to fail."""
    cell = re.sub(r"\r\n?", "\n", cell)
    if re.match(r"\s*?^[ \t]+[^\s#]", cell, re.MULTILINE):
        cell = textwrap.dedent(cell)
    if magic := re.fullmatch(r"\s*%%(\S+)[ \t]*([^\n]*)\n?(.*)", cell, re.DOTALL):
        body = magic[3].removesuffix("\n") + "\n"
        return f"get_ipython().run_cell_magic{(magic[1], magic[2], body)!r}\n"
    lines = re.sub(r"\A\s*(?=pip +(install|uninstall|list|show|freeze)\b)", "%", cell).split("\n")
    for _ in range(_MAX_PARSED_CHARACTERS // (len(cell) + 1)):
        try:
            _parse("\n".join(lines))
            break
        except SyntaxError as error:
            if not _unescape(lines, (error.lineno or 1) - 1):
                break
        except (ValueError, MemoryError, RecursionError):
            break
    return "\n".join(lines) + "\n"


def _unescape(lines: list[str], failed: int) -> bool:
    """Rewrite the escape that the line is part of, if it is. Every line keeps its number."""
    first = last = min(failed, len(lines) - 1)
    while first and lines[first - 1].endswith("\\"):
        first -= 1
    while lines[last].endswith("\\") and last + 1 < len(lines):
        last += 1
    line = " ".join(each.removesuffix("\\") for each in lines[first : last + 1])
    indent, rest = line[: len(line) - len(line.lstrip())], line.lstrip()
    if len(rest) > _MAX_LINE_CHARACTERS:
        return False
    if asked := _HELP.fullmatch(rest):
        magic = "pinfo2" if "??" in rest else "pinfo"
        call = f"get_ipython().run_line_magic{(magic, asked[3] or asked[4])!r}"
    elif not (escaped := _ESCAPED.fullmatch(rest)):
        return False
    elif escaped[2] == "%":
        name, _, words = escaped[3].partition(" ")
        call = f"{escaped[1]}get_ipython().run_line_magic{(name, words)!r}"
    else:
        method = "getoutput" if escaped[1] or escaped[2] == "!!" else "system"
        call = f"{escaped[1]}get_ipython().{method}({escaped[3]!r})"
    lines[first : last + 1] = [indent + call, *[""] * (last - first)]
    return True


class Effects:
    """Adds to a cell, for each call on IPython's shell, plain Python that stands for it."""

    def __init__(self, variables: Container[str], unreadable: Callable[[str], None]) -> None:
        self._variables, self._unreadable = variables, unreadable

    def added_to(self, module: ast.Module, depth: int = 0) -> ast.Module:
        statements = []
        for statement in module.body:
            statements.append(statement)
            for node in ast.walk(statement):
                if isinstance(node, ast.Call) and (source := self._of_call(node)):
                    if depth < _MAX_DEPTH and (inner := parsed(source)):
                        statements += self.added_to(inner, depth + 1).body
                    else:
                        self._unreadable("the code that it gives to a magic can't be parsed")
        return ast.Module(statements, [])

    def _of_call(self, node: ast.Call) -> str:
        if not isinstance(node.func, ast.Attribute):
            return ""
        method, texts = node.func.attr, [getattr(each, "value", None) for each in node.args]
        known = [each for each in texts if isinstance(each, str)] if not node.keywords else []
        if method in _SHELL_METHODS and node.args:
            if ast.unparse(node.func.value) in ("os", "subprocess", "__import__('os')"):
                return ""
            return (
                self._command(texts[0])
                if isinstance(texts[0], str)
                else f"__import__('os').system({ast.unparse(node.args[0])})"
            )
        if method in ("run_line_magic", "run_cell_magic", "run_cell"):
            if len(known) != len(texts) or not 0 < len(known) <= 3:
                self._unreadable("it gives IPython code that it builds")
            elif method == "run_cell":
                return as_python(known[0])
            else:
                return self._magic(*known)
        return ""

    def _magic(self, name: str, line: str = "", body: str | None = None) -> str:
        if name in ("time", "timeit", "prun"):
            return as_python(_TIMING_OPTIONS.sub("", line, 1)) + as_python(body or "")
        if name in _PROGRAMS:
            return self._command(f"{_PROGRAMS[name]} {line}\n{body or ''}")
        if name in ("env", "set_env"):
            return self._command("export " + re.sub(r"^(\w+) +", r"\1=", line.strip()))
        words: list[str] | None = None
        with contextlib.suppress(ValueError):
            words = None if self._expanded(line) else shlex.split(line)
        match name, words:
            case _, [*_] if _HARMLESS.fullmatch(name):
                return ""
            case "config", [setting, *_] if setting.startswith("InlineBackend."):
                return line
            case "capture", [*_]:
                return as_python(body or "")
            case "cd", [] | [_] | ["-q", _] if words is not None and words[-1:] != ["-"]:
                return f"__import__('os').chdir(os.path.expanduser({['~', *words][-1]!r}))"
            case "writefile" | "file", [path] | ["-a" | "--append", path]:
                return f"open(os.path.expanduser({path!r}), {'a' if len(words or ()) > 1 else 'w'!r})"
            case _, [*_] if body is not None and (name in _SCRIPTS or name == "script"):
                program = [name] * (name != "script") + [
                    each for each in words or () if each != "--no-raise-error"
                ]
                if "SANDWARD_END" not in body:
                    return _system(_pieces(f"{shlex.join(program)} <<'SANDWARD_END'\n{body}\nSANDWARD_END"))
        self._unreadable(f"the gate doesn't know what %{name[:40]} does here")
        return ""

    def _command(self, text: str) -> str:
        return _system(self._expanded(text) or _pieces(text))

    def _expanded(self, text: str) -> list[str]:
        """The expressions that make up a line with `{expression}` or `$variable`. Empty if it has none."""

        def as_field(variable: re.Match[str]) -> str:
            return f"{{{variable[1]}}}" if variable[1].partition(".")[0] in self._variables else variable[0]

        parts, filled = [], False
        try:
            for literal, field, form, _ in string.Formatter().parse(re.sub(r"\$([\w.]+)", as_field, text)):
                parts += _pieces(literal.replace("$$", "$"))
                if field is not None:
                    tree = ast.parse(f"{field}:{form}".strip() if form else field.strip(), mode="eval")
                    parts.append(ast.unparse(tree))
                    filled |= any(
                        isinstance(each, ast.Call | ast.Constant)
                        or getattr(each, "id", "") in self._variables
                        for each in ast.walk(tree)
                    )
        except (SyntaxError, ValueError, MemoryError):
            return [*parts, "..."] if filled else []  # IPython then runs the line as it is.
        return parts if filled or "{{" in text or "$$" in text else []


def _pieces(text: str) -> list[str]:
    return [repr(text[at : at + _PIECE_CHARACTERS]) for at in range(0, len(text), _PIECE_CHARACTERS)]


def _system(expressions: list[str]) -> str:
    return f"__import__('os').system({'{}' * len(expressions)!r}.format({', '.join(expressions)}))\n"

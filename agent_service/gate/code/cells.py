"""Code for a lasting kernel. A Python cell is judged as `python3 -c`, after what earlier cells left it."""

import ast
import collections
import re
from collections.abc import Iterator

from agent_service.gate.bash.scope import Scope
from agent_service.gate.code.ipython import Effects, parsed
from agent_service.gate.judging import Judging
from agent_service.gate.values import from_outside

_OTHERS = {
    "javascript": ("node", "-e"),
    "typescript": ("node", "-e"),
    "ruby": ("ruby", "-e"),
    "perl": ("perl", "-e"),
}
_MAX_NAMES, _MAX_STATEMENT_CHARACTERS = 10_000, 500
_CHANGES_VARIABLES = re.compile(r"environ(?!\.get\b)|putenv|dotenv|'(set_)?env'")


class Namespace:
    """What the gate knows of a kernel's names, as statements to put before a cell that uses them."""

    def __init__(self) -> None:
        self.imports: dict[str, str] = {}
        # Empty where the value is not known.
        self.values: dict[str, str] = {}
        self.changed_variables = False

    @property
    def is_full(self) -> bool:
        return len(self.imports) + len(self.values) > _MAX_NAMES

    def learn(self, python: str, *, succeeded: bool) -> None:
        self.changed_variables |= bool(_CHANGES_VARIABLES.search(python))
        if self.is_full or not (module := parsed(python)):
            return
        module = Effects(self.values, lambda why: None).added_to(module)
        bindings = collections.Counter(_bound(module))
        self.values |= dict.fromkeys(bindings, "")
        for node in ast.walk(module):
            match node:
                case ast.Import(names):
                    self.imports |= {
                        each.asname or each.name: f"import {ast.unparse(each)}" for each in names
                    }
                case ast.ImportFrom(str(package), names):
                    for each in names:
                        name = f"*{package}" if each.name == "*" else each.asname or each.name
                        self.imports[name] = f"from {package} import {ast.unparse(each)}"
                case ast.Assign([ast.Name(name)], value) if (
                    _is_dotted(value) or getattr(value, "id", "") in self.imports
                ):
                    self._remember(name, node)
        for node in module.body if succeeded else ():
            match node:
                case ast.Assign([ast.Name(name)], value) if bindings[name] == 1 and _is_literal_path(value):
                    self._remember(name, node)

    def before(self, module: ast.Module) -> str:
        lines = [line for name, line in self.imports.items() if name.startswith("*")]
        wanted, seen = _names(module) - _set_before_use(module), set[str]()
        while wanted:
            seen.add(name := wanted.pop())
            if name in self.imports:
                lines.append(self.imports[name])
            elif statement := self.values.get(name):
                lines.append(statement)
                wanted |= _names(ast.parse(statement)) - seen
            elif name in self.values:
                lines.append(f"for {name} in (): pass")
        return "".join(f"{line}\n" for line in sorted(lines))

    def _remember(self, name: str, node: ast.Assign) -> None:
        if len(statement := ast.unparse(node)) <= _MAX_STATEMENT_CHARACTERS:
            self.values[name] = statement


def judge_cell(judge: Judging, cell: str, python: str, namespace: Namespace, scope: Scope) -> None:
    with judge.reading(from_outside(cell)):
        if namespace.is_full:
            judge.unreadable("its context has too many names to follow; restart it")
        if namespace.changed_variables or _CHANGES_VARIABLES.search(python):
            scope = scope.forget(scope.variables.keys() - {"PATH"})
        if module := parsed(python):
            module = Effects({*namespace.values, *_bound(module)}, judge.unreadable).added_to(module)
            try:
                python = namespace.before(module) + ast.unparse(module)
            except ValueError:
                judge.unreadable("its Python has a string that the gate can't read")
        judge.invoke(["python3", "-c", from_outside(python)], scope, "")


def judge_other(judge: Judging, language: str, code: str, scope: Scope) -> None:
    with judge.reading(code := from_outside(code)):
        if language == "bash":
            judge.script(code, scope, "")
        elif language in _OTHERS:
            judge.invoke([*_OTHERS[language], code], scope, "")
        else:
            judge.unreadable(f"the gate doesn't read {language[:40]}")


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _bound(module: ast.Module) -> Iterator[str]:
    for node in ast.walk(module):
        match node:
            case ast.Name(name, ast.Store() | ast.Del()) | ast.MatchAs(_, str(name)) | ast.FunctionDef(name):
                yield name


def _set_before_use(module: ast.Module) -> set[str]:
    """The names whose earlier values a cell never sees."""
    used, fresh = set[str](), set[str]()
    for statement in module.body:
        match statement:
            case (
                ast.Assign([ast.Name(name)], value)
                | ast.For(ast.Name(name), value)
                | ast.With([ast.withitem(value, ast.Name(name))])
            ) if name not in used and name not in _names(value):
                fresh.add(name)
        used |= _names(statement)
    return fresh


def _is_dotted(value: ast.expr) -> bool:
    """Such as `os.system`, which a name may then stand for."""
    return isinstance(value, ast.Attribute) and (isinstance(value.value, ast.Name) or _is_dotted(value.value))


def _is_literal_path(value: ast.expr) -> bool:
    match value:
        case ast.Constant(str()) | ast.Call(
            ast.Name("Path") | ast.Attribute(_, "Path"), [ast.Constant(str())], []
        ):
            return True
    return False

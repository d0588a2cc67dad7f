"""Works out the words that bash would pass to a program, as far as can be known."""

import fnmatch
import glob
import re
from collections.abc import Callable

from agent_service.gate.bash.scope import Scope
from agent_service.gate.bash.syntax import Opaque, Parameter, Substitution, Text, Word
from agent_service.gate.values import FRAGMENT, UNKNOWN, Glob, any_match, is_known

_MAX_BRACE_WORDS = 256
_MAX_TRIMMED_LENGTH = 512

# While a word is put together, characters that quoting has disarmed are moved to a private range.
_PRIVATE = 0xF0000
_DISARM = {ord(each): _PRIVATE + ord(each) for each in "*?[]{},~ \t\n"}
_DISARM_BRACES = {ord(each): _PRIVATE + ord(each) for each in "{},~"}
_QUOTED = chr(_PRIVATE)
_RESTORE: dict[int, int | None] = {moved: original for original, moved in _DISARM.items()} | {_PRIVATE: None}
_RESTORE_AS_PATTERN = {
    moved: glob.escape(chr(original or 0)) if original else "" for moved, original in _RESTORE.items()
}
_BRACES = re.compile(r"\{([^{},]*+,[^{}]*+|-?\w{1,9}\.\.-?\w{1,9}(?:\.\.-?\d+)?)\}")
_WILDCARD = re.compile(r"[*?]|\[[^\[\]]+\]")
_ACTIVE = re.compile(r"[*?\[{~]")


class Expander:
    def __init__(self, scope: Scope, run: Callable[[Substitution], str]) -> None:
        """`run` judges a substitution, and gives its value."""
        self.scope = scope
        self._run = run

    def words(self, word: Word) -> list[str]:
        first = word[0]
        if len(word) == 1 and isinstance(first, Text) and (first.quoted or not _ACTIVE.search(first.text)):
            return [first.text]
        fields = (
            field for each in _braces(self._marked(word)) for field in re.split("[ \t\n]+", each) if field
        )
        return [_finished(self._tilde(field)) for field in fields]

    def text(self, word: Word) -> str:
        """As in an assignment or a here-document: one string, with no splitting or wildcards."""
        marked = re.sub("(?<==)~(?=/|$)", lambda _: self.scope.value("HOME"), self._marked(word), count=1)
        return marked.translate(_RESTORE)

    def pattern(self, word: Word) -> str:
        """As in a case."""
        marked = self._marked(word)
        plain = all(isinstance(part, Text) for part in word) and not marked.startswith("~")
        return _finished(marked) if plain else UNKNOWN

    def _marked(self, word: Word) -> str:
        return "".join(map(self._part, word))

    def _part(self, part: Text | Parameter | Substitution | Opaque) -> str:
        if isinstance(part, Opaque):
            inner = self.text(part.inner)
            if part.numeric:
                names = re.findall(r"\b([A-Za-z_]\w*+)\s*(?:[-+*/%&|^]?=(?!=)|\+\+|--)", inner)
                self.scope = self.scope.assign(dict.fromkeys(names, FRAGMENT))
            return FRAGMENT if part.numeric else UNKNOWN
        if isinstance(part, Text):
            return _QUOTED + part.text.translate(_DISARM) if part.quoted else part.text
        if isinstance(part, Parameter) and part.name in "@*" and not part.operator and self.scope.arguments:
            if part.quoted and part.name == "@":
                return " ".join(
                    _QUOTED + any_match(each).translate(_DISARM) for each in self.scope.arguments[1:]
                )
            value = " ".join(self.scope.arguments[1:])
        else:
            value = self._parameter(part) if isinstance(part, Parameter) else self._run(part)
        if part.quoted:
            return _QUOTED + value.translate(_DISARM)
        return UNKNOWN if "IFS" in self.scope.variables else value.translate(_DISARM_BRACES)

    def _parameter(self, parameter: Parameter) -> str:
        value, operator = self.scope.value(parameter.name), parameter.operator
        operand, unset = self._marked(parameter.operand), self.scope.is_unset(parameter.name)
        if unset and operator.endswith(("-", "=", "+")):
            value = "" if operator.endswith("+") else operand.translate(_RESTORE)
            self.scope = self.scope.assign({parameter.name: value} if operator.endswith("=") else {})
            return value
        if operator.endswith("="):
            self.scope = self.scope.forget([parameter.name])
        if not operator or operator.endswith("?"):
            return value
        if operator[0] in "#%":
            return _trimmed(value, operator, operand.translate(_RESTORE_AS_PATTERN))
        if UNKNOWN in value or (not value and operator[0] != ":"):
            return UNKNOWN
        return operand.translate(_RESTORE) if bool(value) == operator.endswith("+") else value

    def _tilde(self, field: str) -> str:
        if not (match := re.match("((?:[A-Za-z_]\\w*=)?)~([^/]*)", field)):
            return field
        home = self.scope.value("HOME").translate(_DISARM) if not match[2] else UNKNOWN
        return match[1] + home + field[match.end() :]


def _braces(text: str) -> list[str]:
    done: list[str] = []
    pending = [text]
    while pending:
        if len(done) + len(pending) > _MAX_BRACE_WORDS:
            return [UNKNOWN]
        text = pending.pop()
        if not (match := _BRACES.search(text)):
            done.append(text)
            continue
        choices = match[1].split(",") if "," in match[1] else [FRAGMENT]
        pending += [text[: match.start()] + choice + text[match.end() :] for choice in reversed(choices)]
    return done


def _finished(field: str) -> str:
    if not _WILDCARD.search(field):
        return field.translate(_RESTORE)
    word = Glob(field.translate(_RESTORE))
    word.pattern = field.translate(_RESTORE_AS_PATTERN)
    return word


def _trimmed(value: str, operator: str, pattern: str) -> str:
    if not is_known(value.replace(FRAGMENT, "") + pattern) or len(value + pattern) > _MAX_TRIMMED_LENGTH:
        return UNKNOWN
    lengths = range(len(value) + 1)
    for length in reversed(lengths) if len(operator) == 2 else lengths:
        cut = length if operator[0] == "#" else len(value) - length
        removed, kept = (value[:cut], value[cut:]) if operator[0] == "#" else (value[cut:], value[:cut])
        if FRAGMENT in removed:  # The cut may be anywhere in that part.
            return UNKNOWN if "/" in value else FRAGMENT
        if fnmatch.fnmatchcase(removed, pattern):
            return kept
    return value

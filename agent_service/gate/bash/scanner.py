"""Reduces a script to a skeleton for tree-sitter: its structure, with a plain name for each command.

Given whole scripts, tree-sitter-bash reads structure well but words badly, and without flagging an error.
It misses substitutions in here-documents, ends one at a line that merely resembles its delimiter, joins
`a` `b` into one command, and takes what follows a redirection for its target. Here it never sees a word.
"""

import contextlib
import re
from dataclasses import replace

from agent_service.gate.bash.syntax import (
    Opaque,
    Parameter,
    Redirect,
    Script,
    Simple,
    Substitution,
    Text,
    Word,
)
from agent_service.gate.bash.word_scanner import WordScanner
from agent_service.gate.findings import PastLimit, Unreadable, Unsupported

MAX_COMMANDS = 2000
# tree-sitter's memory grows with the square of a pipeline's length.
MAX_PIPES = 200
_MAX_LINES_TRIED = 100

_END = r"(?=[ \t\n;&|()<>]|\Z)"
_GAP = re.compile(r"(?:[ \t]|\\\n)*+(?:#.*)?")
_OPERATOR = re.compile(r"&&|\|\||;;&|;;|;&|\|&|[|;]|&(?!>)")
_KEYWORD = re.compile(
    r"(?:if|then|elif|else|fi|while|until|do|done|for|select|case|esac|function|coproc|[{}!]|\[\["
    + f"){_END}"
    rf"|time(?:[ \t]+-p)?(?:[ \t]+--)?{_END}(?![ \t]+-)"
)
_REDIRECT = re.compile(r"([0-9]+|\{\w+\}|)(<<<|<<-|<<|<>|<&|>&|>>|>\||&>>|&>|[<>](?!\())")
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*(?:\[[^\]\s]*\])?\+?=")
_EMPTY_PARENTHESES = re.compile(r"[ \t]*\([ \t]*\)")
_COPROC_NAME = re.compile(r"[ \t]+\w+(?=[ \t]+[{(])")
_IN, _ESAC, _END_OF_TEST = (re.compile(re.escape(word) + _END) for word in ("in", "esac", "]]"))
_TEST_OPERATOR = re.compile(r"[()|&]|[<>](?!\()")
_LINE = re.compile(r"(.*)\n?")
_CONTINUED_LINE = re.compile(r"((?:[^\\\n]|\\[\s\S]?)*+)\n?")


class Scanner(WordScanner):
    def script(self, *, in_parentheses: bool = False) -> Script:
        with self.nested():
            return _ScriptScan(self, in_parentheses).run()


def lines_before_error(text: str) -> str | None:
    """The whole commands that bash would run before it met a syntax error. None if they can't be told."""
    scan = _ScriptScan(Scanner(text), in_parentheses=False)
    try:
        scan.run().tree()
    except (Unsupported, PastLimit, RecursionError):
        return None
    except Unreadable:
        for tried, (end, skeleton) in enumerate(reversed(scan.line_ends)):
            with contextlib.suppress(Unreadable):
                Script(scan.script.skeleton[:skeleton]).tree()
                return text[:end]
            if tried >= _MAX_LINES_TRIED:
                return None
        return ""
    return None


class _ScriptScan:
    def __init__(self, scanner: Scanner, in_parentheses: bool) -> None:
        self._scanner = scanner
        self._in_parentheses = in_parentheses
        self.script = Script()
        # Where each line ends, in the text and in the skeleton.
        self.line_ends: list[tuple[int, int]] = []
        self._subshells = 0
        self._pipes = 0
        self._cases: list[Simple] = []
        # Here-documents whose body begins after the next newline: each with its delimiter as written.
        self._documents: list[tuple[Redirect, str]] = []

    def run(self) -> Script:
        scanner = self._scanner
        while scanner.take(_GAP) and scanner.at < len(scanner.text):
            if self._newline():
                self._emit("\n")
                self.line_ends.append((scanner.at, len(self.script.skeleton)))
            elif operator := scanner.take(_OPERATOR):
                self._operator(operator[0])
            elif scanner.skip(")"):
                if self._in_parentheses and not self._subshells:
                    if self._documents:
                        raise Unsupported("a here-document has no body")
                    return self.script
                self._subshells -= 1
                self._close(")")
            elif scanner.text[scanner.at] == "(":
                self._parenthesis()
            elif keyword := scanner.take(_KEYWORD):
                self._keyword(keyword[0], keyword.start())
            else:
                self._simple()
        if self._in_parentheses:
            raise Unreadable("a ) is missing")
        return self.script

    def _emit(self, token: str) -> None:
        if len(self.script.skeleton) > 16 * MAX_COMMANDS:
            raise PastLimit(f"it has more than {MAX_COMMANDS} commands")
        if token != "\n" or not self.script.skeleton.endswith("\n "):
            self.script.skeleton += token + " "

    def _name(self, command: Simple, start: int) -> str:
        if len(self.script.commands) >= MAX_COMMANDS:
            raise PastLimit(f"it has more than {MAX_COMMANDS} commands")
        command.source = self._scanner.text[start : self._scanner.at].strip()
        self.script.commands.append(command)
        return f"c{len(self.script.commands) - 1}"

    def _operator(self, operator: str) -> None:
        self._pipes += operator in ("|", "|&")
        if self._pipes > MAX_PIPES:
            raise PastLimit(f"it has more than {MAX_PIPES} pipes")
        if operator in (";;", ";&", ";;&"):
            for case in self._cases[-1:]:
                case.falls_through |= operator != ";;"
            self._emit(";;")
            self._case_pattern()
        else:
            self._emit("|" if operator == "|&" else operator)

    def _parenthesis(self) -> None:
        scanner, start = self._scanner, self._scanner.at
        if scanner.text.startswith("((", start) and (arithmetic := scanner.arithmetic()):
            self._simple(Simple(words=[[Text("let")], [arithmetic]]), start)
        else:
            scanner.at += 1
            self._subshells += 1
            self._emit("(")

    def _keyword(self, keyword: str, start: int) -> None:
        scanner = self._scanner
        if keyword in ("fi", "done", "}", "esac"):
            del self._cases[len(self._cases) - (keyword == "esac") :]
            self._close(keyword)
        elif keyword in ("for", "select"):
            self._loop_head(start)
        elif keyword == "case":
            self._cases.append(head := Simple(words=[self._required_word()]))
            self._blank_lines()
            if not scanner.take(_IN):
                raise Unreadable("a case has no `in`")
            self._emit(f"case {self._name(head, start)} in")
            self._case_pattern()
        elif keyword == "function":
            head = Simple(words=[self._required_word()])
            scanner.take(_EMPTY_PARENTHESES)
            self._emit(f"{self._name(head, start)} ()")
        elif keyword == "[[":
            test = Simple(words=[[Text("test")]])
            while self._blank_lines() and not scanner.take(_END_OF_TEST):
                if not scanner.take(_TEST_OPERATOR):
                    test.words.append([Text("", True), *map(_unsplit, self._required_word())])
            self._simple(test, start)
        elif keyword in ("!", "coproc"):
            # A coprocess has a subshell of its own; as after "!", either state may follow.
            self.script.negated.add(len(self.script.skeleton))
            if keyword == "coproc":
                scanner.take(_COPROC_NAME)
        elif not keyword.startswith("time"):
            self._emit(keyword)

    def _loop_head(self, start: int) -> None:
        """Its first word is the variable, and the rest are the values."""
        scanner = self._scanner
        scanner.take(_GAP)
        if scanner.text.startswith("((", scanner.at) and (arithmetic := scanner.arithmetic()):
            self._emit(f"while {self._name(Simple(words=[[Text('let')], [arithmetic]]), start)} ;")
        else:
            head = Simple(words=[self._required_word()])
            self._blank_lines()
            if scanner.take(_IN):
                while scanner.take(_GAP) and (word := scanner.word()):
                    head.words.append(word)
            else:
                head.words.append(scanner.other('"$@"').word())
            self._emit(f"for {self._name(head, start)} in a ;")
        scanner.take(_GAP)
        scanner.skip(";")

    def _case_pattern(self) -> None:
        scanner = self._scanner
        self._blank_lines()
        if not self._cases:
            raise Unreadable("it has a ;; outside a case")
        if not _ESAC.match(scanner.text, scanner.at):
            scanner.skip("(")
            self._cases[-1].patterns.append(patterns := [self._required_word()])
            while scanner.take(_GAP) and scanner.skip("|"):
                patterns.append(self._required_word())
            if not scanner.skip(")"):
                raise Unreadable("a case has a pattern with no )")
            self._emit('"a" )')

    def _close(self, token: str) -> None:
        self._emit(token)
        start, after = self._scanner.at, Simple()
        while self._scanner.take(_GAP) and self._redirect(after):
            after.source = self._scanner.text[start : self._scanner.at].strip()
            self.script.trailing[len(self.script.skeleton) - 1] = after

    def _simple(self, begun: Simple | None = None, start: int | None = None) -> None:
        scanner, command = self._scanner, begun or Simple()
        start = scanner.at if start is None else start
        while True:
            end = scanner.at
            scanner.take(_GAP)
            assigns = not command.words and _ASSIGNMENT.match(scanner.text, scanner.at)
            if self._redirect(command):
                continue
            if not (word := scanner.word()):
                break
            (command.assignments if assigns else command.words).append(word)
        scanner.at = end
        if end == start:
            raise Unreadable("it has a syntax error")
        name = self._name(command, start)
        is_function = len(command.words) == 1 and scanner.take(_EMPTY_PARENTHESES)
        self._emit(f"{name} ()" if is_function else name)

    def _redirect(self, command: Simple) -> bool:
        scanner = self._scanner
        if not (match := scanner.take(_REDIRECT)):
            return False
        if match[1] and match[2].startswith("&"):  # In `kill 1&>log`, the 1 is a word.
            command.words.append([Text(match[1])])
        scanner.take(_GAP)
        start = scanner.at
        redirect = Redirect(match[1], match[2], self._required_word())
        if match[2] in ("<<", "<<-"):
            self._documents.append((redirect, scanner.text[start : scanner.at]))
        command.redirects.append(redirect)
        return True

    def _required_word(self) -> Word:
        self._scanner.take(_GAP)
        if word := self._scanner.word():
            return word
        raise Unreadable("it has a syntax error")

    def _blank_lines(self) -> bool:
        while self._scanner.take(_GAP) and self._newline():
            pass
        return True

    def _newline(self) -> bool:
        if not self._scanner.skip("\n"):
            return False
        while self._documents:
            self._document(*self._documents.pop(0))
        return True

    def _document(self, redirect: Redirect, written: str) -> None:
        scanner = self._scanner
        if not all(isinstance(part, Text) for part in redirect.target):
            raise Unsupported("a here-document's delimiter has a $ or a `")
        delimiter = "".join(part.text for part in redirect.target if isinstance(part, Text))
        literal = any(quote in written.replace("\\\n", "") for quote in "\\'\"")
        lines = []
        while scanner.at < len(scanner.text) and (
            match := scanner.take(_LINE if literal else _CONTINUED_LINE)
        ):
            line = match[1] if literal else match[1].replace("\\\n", "")
            line = line.lstrip("\t") if redirect.operator == "<<-" else line
            if line == delimiter:
                break
            if self._in_parentheses and line.startswith(delimiter) and ")" in line:
                raise Unsupported("bash may end a here-document at a line that holds its delimiter and a )")
            lines.append(line + "\n")
        body = "".join(lines)
        redirect.target = [Text(body, True)] if literal else scanner.other(body).quoted_text("")


def _unsplit(part: Text | Parameter | Substitution | Opaque) -> Text | Parameter | Substitution | Opaque:
    return replace(part, quoted=True) if isinstance(part, Parameter | Substitution) else part

"""Scans one word: its quotes, expansions and substitutions."""

import contextlib
import re
from collections.abc import Iterator
from typing import Self

from agent_service.gate.bash.syntax import Opaque, Parameter, Script, Substitution, Text, Word
from agent_service.gate.findings import PastLimit, Unreadable, Unsupported
from agent_service.gate.values import from_outside

MAX_DEPTH = 32

_PLAIN = re.compile(r"""[^ \t\n|&;()<>\\'"$`]+""")
_PLAIN_IN_QUOTES = re.compile(r"""[^\\'"$`{}()\[\]]+""")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]")
_BRACED = re.compile(r"([#!]?(?:[A-Za-z_][A-Za-z0-9_]*|[0-9]+|[@*#?$!-]))(:?[-=+?]|##?|%%?|)")
_ANSI_C = re.compile(r"\$'((?:[^'\\]|\\.)*+)'", re.DOTALL)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*+)`", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{1,4})|(.))", re.DOTALL)
_ESCAPED = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_ARRAY_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*\+?=")
_ARRAY_GAP = re.compile(r"(?:[ \t\n]|\\\n|#.*)*+")
_PARENTHESIS = re.compile("[()]")


def unescape(text: str) -> str:
    """As $'...' and printf do."""

    def decode(escape: re.Match[str]) -> str:
        if escape[4]:
            return _ESCAPED.get(escape[4], "\0" if escape[4] in "cU" else escape[0])
        return from_outside(chr(int(escape[1], 8) & 255 if escape[1] else int(escape[2] or escape[3], 16)))

    return _ESCAPE.sub(decode, text)


class WordScanner:
    def __init__(self, text: str, depth: int = 0) -> None:
        self.text = text
        self.at = 0
        self._depth = depth

    def script(self, *, in_parentheses: bool = False) -> Script:
        raise NotImplementedError

    def word(self) -> Word:
        """Empty if there is none here."""
        parts: Word = []
        text, start = self.text, self.at
        while self.at < len(text):
            if plain := self.take(_PLAIN):
                parts.append(Text(plain[0]))
            elif self.skip("\\\n"):
                continue
            elif text[self.at] in "\\'\"$`":
                parts += self._special(quoted=False)
            elif text.startswith(("<(", ">("), self.at):
                self.at += 2
                parts.append(
                    Substitution(kind=text[self.at - 2], script=self.script(in_parentheses=True), quoted=True)
                )
            elif text[self.at] == "(" and _ARRAY_NAME.fullmatch(text, start, self.at):
                parts.append(self._array())
            elif text[self.at] == "(" and parts and text[self.at - 1] in "?*+@!":
                self.at += 1
                parts.append(Opaque(self.quoted_text(")", opener="(")))
            else:
                break
        return parts

    def quoted_text(self, closer: str, *, opener: str = "", quoted: bool = True) -> Word:
        """Up to and past `closer`, or to the end if that is empty, as in a here-document."""
        parts: Word = []
        nesting, in_apostrophes = 0, False
        with self.nested():
            while self.at < len(self.text):
                character = self.text[self.at]
                if plain := self.take(_PLAIN_IN_QUOTES):
                    parts.append(Text(plain[0], quoted))
                elif character == closer and not nesting and not in_apostrophes:
                    self.at += 1
                    return parts
                elif character == "\\" and quoted:
                    escaped = self.text[self.at + 1 : self.at + 2]
                    kept = (
                        "" if escaped == "\n" else escaped if escaped in "$`\\" + closer else "\\" + escaped
                    )
                    parts.append(Text(kept, True))
                    self.at += 2
                elif character in "$`" or (character in "\\'\"" and not quoted):
                    parts += self._special(quoted=quoted)
                elif character == '"' and closer and not in_apostrophes:
                    parts += self._special(quoted=True)
                else:
                    # In "${a:-'b'}", apostrophes hide a brace but not a substitution.
                    in_apostrophes ^= character == "'" and closer not in ('"', "")
                    nesting += 0 if in_apostrophes else (character == opener) - (character == closer)
                    parts.append(Text(character, quoted))
                    self.at += 1
        if closer:
            raise Unreadable(f"a {closer} is missing")
        return parts

    def arithmetic(self) -> Opaque | None:
        """At "((": what is inside, unless the two open a subshell in a subshell."""
        nesting = 0
        for parenthesis in _PARENTHESIS.finditer(self.text, self.at + 1):
            nesting += 1 if parenthesis[0] == "(" else -1
            if nesting > MAX_DEPTH:
                raise PastLimit(f"it is nested more than {MAX_DEPTH} deep")
            if not nesting:
                if not self.text.startswith("))", parenthesis.start()):
                    return None
                break
        self.at += 2
        inner = self.quoted_text(")", opener="(")
        if not self.skip(")"):
            raise Unreadable("a ) is missing")
        return Opaque(inner, numeric=True)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def skip(self, literal: str) -> bool:
        found = self.text.startswith(literal, self.at)
        self.at += len(literal) * found
        return found

    def other(self, text: str) -> Self:
        return type(self)(text, self._depth + 1)

    @contextlib.contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise PastLimit(f"it is nested more than {MAX_DEPTH} deep")
        yield
        self._depth -= 1

    def _special(self, *, quoted: bool) -> Word:
        if self.skip("\\"):
            escaped = self.text[self.at : self.at + 1]
            self.at += 1
            return [] if escaped == "\n" else [Text(escaped, True)]
        if self.skip("'"):
            start, self.at = self.at, self.text.find("'", self.at) + 1
            if not self.at:
                raise Unreadable("a ' is missing")
            return [Text(self.text[start : self.at - 1], True)]
        if self.skip('"') or (not quoted and self.skip('$"')):
            return self.quoted_text('"') or [Text("", True)]
        if not quoted and (match := self.take(_ANSI_C)):
            return [Text(unescape(match[1]), True)]
        if self.text[self.at] == "`":
            if not (match := self.take(_BACKTICKS)):
                raise Unreadable("a ` is missing")
            inner = re.sub(r'\\([$`\\"])' if quoted else r"\\([$`\\])", r"\1", match[1])
            return [Substitution(self.other(inner).script(), quoted)]
        self.at += 1
        while self.skip("\\\n"):
            pass
        return [self._expansion(quoted)]

    def _expansion(self, quoted: bool) -> Text | Parameter | Substitution | Opaque:
        if self.text.startswith("((", self.at) and (arithmetic := self.arithmetic()):
            return arithmetic
        if self.skip("("):
            return Substitution(self.script(in_parentheses=True), quoted)
        if self.skip("["):
            return Opaque(self.quoted_text("]", opener="["), numeric=True)
        if self.skip("{"):
            if not (head := self.take(_BRACED)) or self.text.startswith("@P", self.at):
                raise Unsupported("it has a ${...} that may run code")
            # A pattern's wildcards work inside double quotes too.
            operand = self.quoted_text("}", quoted=quoted and not head[2].startswith(("#", "%")))
            if not quoted and any(
                isinstance(part, Text) and part.text.endswith(("<", ">")) for part in operand
            ):
                raise Unsupported("it has a ${...} that may run code")
            if operand and not head[2]:
                return Opaque(operand)
            return Parameter(head[1], quoted, head[2], operand)
        if name := self.take(_NAME):
            return Parameter(name[0], quoted)
        return Text("$", quoted)

    def _array(self) -> Opaque:
        self.at += 1
        inner: Word = []
        with self.nested():
            while self.take(_ARRAY_GAP) and not self.skip(")"):
                if not (element := self.word()):
                    raise Unreadable("an array is not closed")
                inner += element
        return Opaque(inner)

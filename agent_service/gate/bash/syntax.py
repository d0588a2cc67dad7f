"""What a script is made of."""

from dataclasses import dataclass, field
from typing import TypeAlias

import tree_sitter
import tree_sitter_bash

from agent_service.gate.findings import Unreadable

_BASH = tree_sitter.Language(tree_sitter_bash.language())
# Has bash parse a script, and run none of it.
CHECK_ARGV = ["/bin/bash", "--norc", "-O", "extglob", "-n"]


def is_complaint(stderr: bytes) -> bool:
    """Of that bash, whose exit code is 0 after an error inside [[ ]]."""
    return any(b": warning: " not in line for line in stderr.splitlines())


@dataclass(slots=True)
class Text:
    text: str
    quoted: bool = False


@dataclass(slots=True)
class Parameter:
    name: str
    quoted: bool
    operator: str = ""
    operand: "Word" = field(default_factory=list)


@dataclass(slots=True)
class Substitution:
    script: "Script"
    quoted: bool
    # "$" for its output; "<" or ">" for a pipe's name.
    kind: str = "$"


@dataclass(slots=True)
class Opaque:
    """Arithmetic, an array or an extended pattern. Its value isn't worked out, but what it runs is."""

    inner: "Word"
    numeric: bool = False


Word: TypeAlias = list[Text | Parameter | Substitution | Opaque]


@dataclass(slots=True)
class Redirect:
    descriptor: str
    operator: str
    # For a here-document, its body.
    target: Word


@dataclass(slots=True)
class Simple:
    """A simple command; also the head of a loop, a case or a function, or what follows a compound one."""

    source: str = ""
    assignments: list[Word] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    # For a case: each item's patterns, and whether any item goes on to the next.
    patterns: list[list[Word]] = field(default_factory=list)
    falls_through: bool = False


@dataclass(slots=True)
class Script:
    """`skeleton` is the script with "cN" in place of `commands[N]`."""

    skeleton: str = ""
    commands: list[Simple] = field(default_factory=list)
    # By offset in the skeleton: the redirections after a compound command's end, and where "!" stood.
    trailing: dict[int, Simple] = field(default_factory=dict)
    negated: set[int] = field(default_factory=set)

    def tree(self) -> tree_sitter.Node:
        root = tree_sitter.Parser(_BASH).parse(self.skeleton.encode()).root_node
        if root.has_error:
            raise Unreadable("it has a syntax error")
        return root

    def command(self, node: tree_sitter.Node | None) -> Simple:
        name = self.skeleton[node.start_byte : node.end_byte] if node else ""
        if not name[1:].isdigit():
            raise Unreadable("it has a syntax error")
        return self.commands[int(name[1:])]

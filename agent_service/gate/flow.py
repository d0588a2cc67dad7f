"""Follows a script's syntax tree down every branch, and hands each command to the judge."""

from dataclasses import replace

from tree_sitter import Node

from agent_service.gate.bash.conditions import may_match, surely_matches
from agent_service.gate.bash.expansion import Expander
from agent_service.gate.bash.scope import Function, Outcome, Scope, either, unchanged
from agent_service.gate.bash.syntax import Redirect, Script, Simple, Substitution, Word
from agent_service.gate.findings import Unreadable
from agent_service.gate.judging import Judging
from agent_service.gate.programs.variables import assign
from agent_service.gate.values import UNKNOWN, any_match

# A loop over more values is judged once, for any value.
_MAX_LOOP_VALUES = 64
_MAX_LOOP_PASSES = 8
_BRANCHES = ("elif_clause", "else_clause")


class Flow:
    """`run` finds the method for a node by the name of its type, such as `_if_statement`.

    In each method, `stdin` is what a command would read: None if a caller may still write to it.
    """

    def __init__(self, judge: Judging, script: Script) -> None:
        self._judge = judge
        self._script = script

    def run(self, node: Node, scope: Scope, stdin: str | None) -> Outcome:
        if node.type == "command":
            outcome = self._simple(self._script.command(node), scope, stdin)
        elif node.type in ("list", "pipeline", "program", "function_definition"):
            outcome = getattr(self, f"_{node.type}")(node, scope, stdin)
        elif hasattr(self, f"_{node.type}"):
            after = self._script.trailing.get(node.end_byte, Simple())
            stdin = self._redirected_input(after, self._expander(scope, stdin), stdin)
            with self._judge.nested():
                outcome = getattr(self, f"_{node.type}")(node, scope, stdin)
            outcome = outcome._replace(output=self._redirect_output(after, scope, outcome.output))
        else:
            raise Unreadable("it has a syntax error")
        return unchanged(either(scope, outcome.after)) if node.start_byte in self._script.negated else outcome

    def _sequence(self, nodes: list[Node], scope: Scope, stdin: str | None) -> Outcome:
        outcome, output, reached = unchanged(scope), "", True
        for node in nodes:
            if node.is_named:
                # What follows an `exit` is judged all the same.
                reached, scope = reached and outcome.after is not None, outcome.after or scope
                outcome = self.run(node, scope, stdin)
                output = (output + outcome.output)[: 2**17] if len(output) < 2**16 else UNKNOWN
            elif node.type == "&":
                outcome = unchanged(scope)
        return outcome._replace(output=output) if reached else unchanged(None, output)

    def _program(self, node: Node, scope: Scope, stdin: str | None) -> Outcome:
        return self._sequence(node.children, scope, stdin)

    _compound_statement = _program

    def _subshell(self, node: Node, scope: Scope, stdin: str | None) -> Outcome:
        return unchanged(scope, self._sequence(node.children, scope, stdin).output)

    def _list(self, node: Node, scope: Scope, stdin: str | None) -> Outcome:
        links = []
        while node.type == "list":
            node, operator, right = node.children
            links.append((operator.type, right))
        outcome = self.run(node, scope, stdin)
        for kind, right in reversed(links):
            succeeded, failed, printed = outcome
            if (failed, succeeded)[kind == "&&"] is None and outcome.after:
                continue  # That way can't be taken.
            then = self.run(right, (succeeded if kind == "&&" else failed) or outcome.after or scope, stdin)
            if kind == "&&":
                outcome = Outcome(
                    then.succeeded, either(failed, then.failed), UNKNOWN if printed else then.output
                )
            else:
                outcome = Outcome(either(succeeded, then.succeeded), then.failed)
        return outcome

    def _pipeline(self, node: Node, scope: Scope, stdin: str | None) -> Outcome:
        pending = node.named_children[::-1]
        while pending:
            stage = pending.pop()
            if stage.type == "pipeline":
                pending += stage.named_children[::-1]
            else:
                stdin = self.run(stage, scope, stdin).output
        return unchanged(scope, stdin or "")

    def _if_statement(self, node: Node, scope: Scope, stdin: str | None) -> Outcome:
        ends: list[Scope | None] = []
        otherwise: Scope | None = scope
        for clause in [node, *(child for child in node.children if child.type in _BRANCHES)]:
            parts = [child for child in clause.children if child.type not in _BRANCHES]
            then = next((index for index, part in enumerate(parts) if part.type == "then"), 0)
            condition = self._sequence(parts[:then], otherwise or scope, stdin)
            if condition.succeeded or not condition.failed:
                ends.append(self._sequence(parts[then:], condition.succeeded or scope, stdin).after)
            otherwise = condition.failed if then else None
            if condition.succeeded and not otherwise:
                break
        return unchanged(either(otherwise, *ends))

    def _case_statement(self, node: Node, scope: Scope, stdin: str | None) -> Outcome:
        head, expander = self._script.command(node.child_by_field_name("value")), self._expander(scope, stdin)
        subject = expander.text(head.words[0])
        items = [[expander.pattern(each) for each in patterns] for patterns in head.patterns]
        scope = expander.scope
        if head.falls_through or subject.startswith("~") or len(items) != len(node.named_children[1:]):
            subject, items = UNKNOWN, [[UNKNOWN]] * len(node.named_children[1:])
        for item, patterns in zip(node.named_children[1:], items, strict=True):
            if any(may_match(subject, each) for each in patterns):
                scope = either(scope, self._sequence(item.children[2:], scope, stdin).after) or scope
            if any(surely_matches(subject, each) for each in patterns):
                break
        return unchanged(scope)

    def _while_statement(self, node: Node, scope: Scope, stdin: str | None) -> Outcome:
        *condition, body = node.children
        for _ in range(_MAX_LOOP_PASSES):
            before, tested = scope, self._sequence(condition, scope, stdin).after or scope
            scope = either(scope, tested, self._loop_body(body, tested, stdin)) or scope
            if scope == before:
                return unchanged(scope)
        raise Unreadable("it has a loop whose effect can't be worked out")

    def _for_statement(self, node: Node, scope: Scope, stdin: str | None) -> Outcome:
        name, *words = self._words(self._script.command(node.child_by_field_name("variable")), scope, stdin)
        values = [match for word in words for match in self._judge.effects.matches(word, scope)]
        if len(values) > _MAX_LOOP_VALUES >= len(words):
            values = list(map(any_match, words)) * 2
        # An unknown word may stand for any number of values, so it is taken twice.
        again = [each for each in values if UNKNOWN in each][:1]
        for value in values + again if 0 < len(values) <= _MAX_LOOP_VALUES else [UNKNOWN, UNKNOWN]:
            after = self._loop_body(node.children[-1], scope.assign({name: value}), stdin)
            scope = either(scope, after) or scope
        return unchanged(scope)

    def _loop_body(self, body: Node, scope: Scope, stdin: str | None) -> Scope | None:
        with self._judge.catching_jumps() as jumps:
            return either(self._sequence(body.children, scope, stdin).after, *jumps)

    def _function_definition(self, node: Node, scope: Scope, stdin: str | None) -> Outcome:
        name = " ".join(self._words(self._script.command(node.child_by_field_name("name")), scope, stdin))
        function = Function(self._script, node.children[-1])
        defined = replace(scope, functions={**scope.functions, name: (function,)})
        self._judge.uncalled[id(function)] = (function, defined)
        return unchanged(defined, "")

    def _simple(self, command: Simple, scope: Scope, stdin: str | None) -> Outcome:
        with self._judge.reading(command.source):
            expander = self._expander(scope, stdin)
            words = [each for word in command.words for each in self._argument(command, word, expander)]
            scope = expander.scope
            for word in command.assignments:
                expander.scope = assign(self._judge, expander.text(word), expander.scope, export=bool(words))
            inner, expander.scope = expander.scope, scope
            stdin = self._redirected_input(command, expander, stdin)
            if not words:
                return unchanged(
                    inner, self._redirect_output(command, scope, "" if command.assignments else stdin or "")
                )
            if words == ["exec"] and command.redirects:
                self._judge.stdin_replaced |= any(each.operator[0] == "<" for each in command.redirects)
            outcome = self._judge.invoke(words, inner, stdin)
            if command.redirects and outcome.succeeded and not outcome.failed:
                outcome = outcome._replace(failed=inner)  # A redirection can fail.
            if command.assignments:
                # They last only for the command, but a function or a builtin may have set them for good.
                temporary = inner.changed_since(scope)
                succeeded, failed = (
                    scope if each is inner else each and each.forget(temporary) for each in outcome[:2]
                )
                outcome = Outcome(succeeded, failed, outcome.output)
            return outcome._replace(output=self._redirect_output(command, scope, outcome.output))

    def _argument(self, command: Simple, word: Word, expander: Expander) -> list[str]:
        declares = command.source.startswith(("export ", "local ", "declare ", "typeset ", "readonly "))
        return (
            [expander.text(word)]
            if declares and "=" in getattr(word[0], "text", "")
            else expander.words(word)
        )

    def _words(self, head: Simple, scope: Scope, stdin: str | None) -> list[str]:
        expander = self._expander(scope, stdin)
        return [each for word in head.words for each in expander.words(word)]

    def _expander(self, scope: Scope, stdin: str | None) -> Expander:
        def run(substitution: Substitution) -> str:
            with self._judge.nested():
                inner_stdin = UNKNOWN if substitution.kind == ">" else stdin
                flow = Flow(self._judge, substitution.script)
                output = flow.run(substitution.script.tree(), expander.scope, inner_stdin).output
            return (
                output.rstrip("\n")
                if substitution.kind == "$"
                else self._judge.effects.texts.pipe_holding(output)
            )

        expander = Expander(scope, run)
        return expander

    def _redirected_input(self, command: Simple, expander: Expander, stdin: str | None) -> str | None:
        for redirect in command.redirects:
            if redirect.operator.startswith("<<"):
                given = expander.text(redirect.target) + "\n" * (redirect.operator == "<<<")
            elif redirect.operator.startswith("<"):
                path = " ".join(expander.words(redirect.target))
                given = (
                    UNKNOWN
                    if redirect.operator == "<&"
                    else self._judge.effects.later_content(path, expander.scope)
                )
            else:
                continue
            stdin = given if redirect.descriptor in ("", "0") else stdin
        return stdin

    def _redirect_output(self, command: Simple, scope: Scope, output: str) -> str:
        """What still reaches the command's own stdout."""
        for redirect in command.redirects:
            if ">" in redirect.operator:
                with self._judge.reading(command.source):
                    output = self._write(redirect, scope, output)
        return output

    def _write(self, redirect: Redirect, scope: Scope, output: str) -> str:
        is_stdout = redirect.descriptor in ("", "1") and redirect.operator != "<>"
        for target in self._expander(scope, UNKNOWN).words(redirect.target):
            if redirect.operator == ">&" and (target == "-" or target.rstrip("-").isdigit()):
                return UNKNOWN if is_stdout or target == "1" else output
            content = output if is_stdout else UNKNOWN
            if ">>" in redirect.operator:
                self._judge.effects.edit("redirect", target, scope, appended=content)
            else:
                self._judge.effects.redirect("redirect", target, scope, content)
        return "" if is_stdout else output

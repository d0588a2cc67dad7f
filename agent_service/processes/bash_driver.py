"""What the agent says to a named shell.

The shell reads these lines on its stdin, and answers on its stdout, which no command ever has: each
command gets named pipes of its own. It is interactive, though it has no terminal, since only an
interactive bash can drop a command halfway and live on.

A command can break what these lines need, in more ways than could be undone: limits, restricted mode,
traps, or a function named `builtin`. So after each one the shell rehearses an empty command, and a
shell that fails at that is replaced.
"""

import re
import shlex
import signal
from collections.abc import Mapping

from agent_service.gate.bash.syntax import CHECK_ARGV

ARGV = ["/bin/bash", "--norc", "--noprofile", "--noediting", "+H", "+o", "history", "-i"]
INTERRUPT = signal.SIGRTMAX
BEGUN, ENDED, FIT = "begun", "ended", "fit"

# Bash runs a trap between commands, where SIGINT always unwinds to the prompt. Sent straight, SIGINT
# would be forgotten whenever the program in the foreground died of anything else.
_ON_INTERRUPT = (
    r'[[ -z ${__sw_busy-} ]] || { __sw_busy= __sw_status=130; \builtin trap - INT; \builtin kill -INT "$$"; }'
)
# A syntax error inside a substitution corrupts the heap of bash 5.2, and a stray } would close the braces
# that make the shell read a script whole. For these, another process looks first.
_NEEDS_CHECK = re.compile(r"\(|(?:^|[\s;&)])}")
PROLOGUE = f"shopt -u expand_aliases; unset HISTFILE MAILCHECK; trap {shlex.quote(_ON_INTERRUPT)} RTMAX\n"


def command_line(
    script: str, cwd: str, env: Mapping[str, str], pipes: tuple[str, str, str], tag: str, last_status: int
) -> str:
    """Makes the shell print "TAG begun" once it has opened stdin, and "TAG ended STATUS" at the end."""
    # In braces, a failed `${NAME:?}` ends the whole script, as it would in a shell that isn't interactive.
    keep_status = rf"(\builtin exit {last_status}) && \builtin :" if last_status else r"\builtin :"
    # Its status is taken inside, or under `set -e` a last `test && ...` that fails would end the shell.
    run = _source(f"{{ {{ {keep_status}; }} 2>/dev/null; {script}\n\n}}; {{ __sw_result=$?; }} 2>&-")
    if _NEEDS_CHECK.search(script):
        check = f'{shlex.join(CHECK_ARGV)} <<<"$__sw_script"'
        run = f"{{ __sw_script={shlex.quote(script)}; if {check}; then {run}; else {check} 2>&24; fi; }}"
    steps = [
        *([rf"\builtin cd -- {shlex.quote(cwd)} 2>&24"] if cwd else []),
        *(rf"\builtin export {quoted(f'{name}={value}')} 2>&24" for name, value in env.items()),
        run,
    ]
    stdin, stdout, stderr = pipes
    return (
        rf"__sw_busy=1 __sw_status=1 __sw_result=; {{ \builtin printf '\n{tag} {BEGUN}\n'; "
        f"{{ {' && '.join(steps)}; }} >|{stdout} 24>|{stderr} 2>/dev/null; }} <{stdin}; "
        "__sw_status=${__sw_result:-$?} __sw_busy=; "
        # With no descriptor to spare it can't get its own stdin back, and would obey the command's.
        rf'if \builtin test /dev/stdin -ef {stdin}; then \builtin exit "$__sw_status"; fi; '
        + _answer(f"{tag} {ENDED}", '"$__sw_status"')
    )


def closing_line(script: str, tag: str) -> str:
    """Makes the shell print "TAG STATUS fit", or "TAG STATUS " if it can't run another command.

    It is a line of its own, as an interruption drops the rest of the command's.
    """
    # The tab is lost if a line editor has been turned on.
    needs = [r"\builtin enable cd export test", "\\builtin test '\t' = $'\\t'"]
    if "ulimit" in script:  # Only then is it worth starting a program, which an interruption would kill.
        needs.append(rf'{{ \builtin test "$__sw_status" = 130 || {shlex.join(CHECK_ARGV)}; }}')
    passed = f"__sw_status=$__sw_status __sw_script= __sw_result={FIT}"
    rehearsal = _source(f"{{ if {' && '.join(needs)}; then {passed}; fi\n}}")
    tolerated = r"|| \builtin :"  # Under `set -e` too.
    return (
        f"__sw_busy= __sw_result=; {{ {rehearsal} {tolerated}; }} >|/dev/null 24>|/dev/null </dev/null "
        f"{tolerated}; " + _answer(tag, '"$__sw_status $__sw_result"')
    )


def quoted(word: str) -> str:
    """Always in quotes: bare, `A=b` or `time` would be syntax and not a word."""
    return "'" + word.replace("'", r"'\''") + "'"


def _source(text: str) -> str:
    # The command's stderr waits on 24, so that `set -x` traces none of the steps around the script.
    return rf"\builtin source /dev/fd/23 2>&24 24>&- 23<<<{shlex.quote(text)}"


def _answer(start: str, word: str) -> str:
    return rf"\builtin printf '\n{start} %s\n' {word}" + "\n"

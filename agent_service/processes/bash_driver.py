"""What the agent says to a named shell.

The shell reads these lines on its stdin, and answers on its stdout, which no command ever has: each
command gets named pipes of its own. It is interactive, though it has no terminal, since only an
interactive bash can drop a command halfway and live on.
"""

import shlex
import signal
from collections.abc import Mapping

ARGV = ["/bin/bash", "--norc", "--noprofile", "--noediting", "+H", "+o", "history", "-i"]
INTERRUPT = signal.SIGRTMAX
BEGUN = "begun"

# Bash runs a trap between commands, where SIGINT always unwinds to the prompt. Sent straight, SIGINT
# would be forgotten whenever the program in the foreground died of anything else.
_ON_INTERRUPT = (
    r"[[ -z ${__sw_busy-} ]] || { __sw_busy= __sw_status=130; \builtin trap - INT; \builtin kill -INT $$; }"
)
PROLOGUE = f"shopt -u expand_aliases; unset HISTFILE MAILCHECK; trap {shlex.quote(_ON_INTERRUPT)} RTMAX\n"


def command_lines(
    script: str, cwd: str, env: Mapping[str, str], pipes: tuple[str, str, str], tag: str, last_status: int
) -> str:
    """Makes the shell print "TAG begun" once it has opened stdin, and "TAG STATUS" at the end."""
    # In braces, a failed `${NAME:?}` ends the whole script, as it would in a shell that isn't interactive.
    keep_status = rf"(\builtin exit {last_status}) && :" if last_status else ":"
    # Its status is taken inside, or under `set -e` a last `test && ...` that fails would end the shell.
    text = f"{{ {{ {keep_status}; }} 2>/dev/null; {script}\n\n}}; {{ __sw_result=$?; }} 2>/dev/null"
    # The command's stderr waits on 24, so that `set -x` traces none of the steps around the script.
    run = rf"\builtin source /dev/fd/23 2>&24 24>&- 23<<<{shlex.quote(text)}"
    if "(" in script:
        # A syntax error inside a substitution corrupts the heap of bash 5.2, so another process looks first.
        check = '/bin/bash -O extglob -n <<<"$__sw_script"'
        run = f"{{ __sw_script={shlex.quote(script)}; if {check}; then {run}; else {check} 2>&24; fi; }}"
    steps = [
        *([rf"\builtin cd -- {shlex.quote(cwd)} 2>&24"] if cwd else []),
        *(rf"\builtin export {name}={shlex.quote(value)} 2>&24" for name, value in env.items()),
        run,
    ]
    stdin, stdout, stderr = pipes
    return (
        rf"__sw_busy=1 __sw_status=1 __sw_result=; {{ \builtin printf '\n{tag} {BEGUN}\n'; "
        f"{{ {' && '.join(steps)}; }} >|{stdout} 24>|{stderr} 2>/dev/null; }} <{stdin}; "
        "__sw_status=${__sw_result:-$?} __sw_busy=\n"
        # On a line of its own, as an interruption drops the rest of the line above.
        rf"__sw_busy=; \builtin printf '\n{tag} %s\n' "
        '"$__sw_status"\n'
    )

"""Whether Python that the gate can't parse is sure to fail before any of it runs."""

import re

from agent_service.gate.values import is_known

_NEWER_SYNTAX = re.compile(
    r"""(?m)\btype\s+\w+\s*[\[=]|\b(def|class)\s+\w+\s*\[|\b(?i:r?t|tr)["']|\bexcept\b.*,|\blazy\s"""
    r"""|[\[({]\s*\*.*\bfor\b|\b(?i:r?f|fr)(\"\"\"|\'\'\'|".*\{[^}\n]*(["\\#]|$)|'.*\{[^}\n]*(['\\#]|$))"""
)
_OLDER_SYNTAX = re.compile(
    r"""\b(print|exec)\s+[^\s(=]|\bprint["']|`|<>|\b0\d|\d[lL]\b|\bur["']|\braise\b.*,|\t"""
)
_STATEMENT_LINES = 5


def fails_in_any_python(program: str, source: str, error: Exception) -> bool:
    """The sandbox's Python may be newer than the agent's, or Python 2."""
    if not (
        isinstance(error, SyntaxError) and is_known(source) and re.fullmatch(r"python(3[.\d]*)?", program)
    ):
        return False
    # The statement may begin some lines before the place of the error.
    line = error.lineno or 1
    near = "\n".join(source.split("\n")[max(line - _STATEMENT_LINES, 0) : error.end_lineno or line])
    if re.search("f-string|too many", error.msg) or _NEWER_SYNTAX.search(near[-4096:]):
        return False
    return program != "python" or not _OLDER_SYNTAX.search(near[-4096:])

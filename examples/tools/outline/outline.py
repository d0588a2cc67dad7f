"""Prints the outline of a Python file. Its arguments come as JSON on stdin."""

import ast
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path


def outline(scope: ast.AST, private: bool, depth: int = 0) -> Iterator[str]:
    for node in ast.iter_child_nodes(scope):
        if not isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            if not isinstance(node, ast.expr):
                yield from outline(node, private, depth)
        elif private or not re.match("_[^_]", node.name):
            is_class = isinstance(node, ast.ClassDef)
            heading = (
                f"class {node.name}"
                if isinstance(node, ast.ClassDef)
                else f"def {node.name}({ast.unparse(node.args)})"
            )
            yield f"{node.lineno}-{node.end_lineno}\t{'  ' * depth}{heading}"
            if is_class:
                yield from outline(node, private, depth + 1)


if __name__ == "__main__":
    arguments = json.load(sys.stdin)
    try:
        module = ast.parse(Path(arguments["path"]).read_bytes(), arguments["path"])
    except (OSError, SyntaxError, ValueError) as error:
        sys.exit(str(error))
    for line in outline(module, arguments.get("private", False)):
        print(line)

"""The pages for contributors link names to the files that define them."""

import ast
import re

import pytest

from tests.support.masters import CHECKOUT


def definitions(node, prefix=""):
    for each in node.body:
        if isinstance(each, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            yield prefix + each.name
            yield from definitions(each, f"{prefix}{each.name}.")


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_each_linked_name_is_defined_in_its_file(page):
    page = CHECKOUT / page
    links = re.findall(r"\[`([\w.]+)`\]\(([\w./]+\.py)\)", page.read_text())
    assert links
    for name, path in links:
        assert name in set(definitions(ast.parse((page.parent / path).read_text()))), path

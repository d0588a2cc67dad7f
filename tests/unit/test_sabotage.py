"""The campaign's deliberate breakages need Docker, so this tells at once if a rename has undone one."""

import ast
import inspect
import pkgutil
import sys
import textwrap

import pytest

from tests.chaos.invariants import CHECKS
from tests.chaos.sabotage import SABOTAGE


def attributes(code, of):
    """What the code reads or sets directly on the variables with those names."""
    return {
        node.attr
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(code))))
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in of
    }


def named_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]


@pytest.mark.parametrize("sabotage", SABOTAGE.values(), ids=SABOTAGE)
def test_a_breakage_fits_what_it_replaces(sabotage):
    original = pkgutil.resolve_name(sabotage.name)
    replacement = sabotage.patch(original)
    assert inspect.iscoroutinefunction(replacement) == inspect.iscoroutinefunction(original)
    parameters = named_parameters(replacement)
    assert parameters == named_parameters(original)[: len(parameters)]
    inspect.signature(replacement).bind(*named_parameters(original))

    owner = pkgutil.resolve_name(sabotage.name.rpartition(".")[0]) if "self" in parameters else None
    known = attributes(sys.modules[original.__module__], parameters) | set(dir(owner))
    assert attributes(replacement, parameters) <= known


def test_each_check_has_a_breakage():
    assert {each.check for each in SABOTAGE.values()} == {each.__name__ for each in CHECKS}

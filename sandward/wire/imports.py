"""Spares a process the modules that its libraries import, and that it will seldom or never use."""

import importlib
import sys
from types import ModuleType
from typing import Any

# protobuf imports its Python implementation even where it runs its compiled one.
_SELDOM_USED = ("calendar", "google.protobuf.internal.python_message", "pkgutil")


def defer_imports(*others: str) -> None:
    """`import NAME` then loads nothing. The first use of one of the module's attributes does."""
    for name in (*_SELDOM_USED, *others):
        sys.modules.setdefault(name, _Deferred(name))


class _Deferred(ModuleType):
    def __getattr__(self, attribute: str) -> Any:
        if attribute in ("__path__", "__file__"):  # Code that looks through all modules asks for these.
            raise AttributeError(attribute)
        if sys.modules.get(self.__name__) is self:
            sys.modules.pop(self.__name__, None)
        return getattr(importlib.import_module(self.__name__), attribute)

"""Importing a library without paying for the parts of it that are never used."""

import sys
import threading
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any


class _Deferred(ModuleType):
    """Stands in for a module. Its functions import the real one when they are called."""

    def __getattr__(self, function: str) -> Callable[..., Any]:
        if function.startswith("_"):
            raise AttributeError(function)
        return lambda *args, **options: getattr(import_module(self.__name__), function)(
            *args, **options
        )


def import_without(library: str, *unused: str) -> Any:
    """`library` must take only functions from the `unused` modules. It stays whole for others."""
    if library in sys.modules or threading.active_count() > 1:  # They might get a stand-in.
        return import_module(library)
    deferred = {name: _Deferred(name) for name in unused if name not in sys.modules}
    sys.modules.update(deferred)
    try:
        return import_module(library)
    finally:
        for name in deferred:
            del sys.modules[name]

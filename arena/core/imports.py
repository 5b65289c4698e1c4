"""Importing a library without paying for the parts of it that are never used."""

import builtins
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType, SimpleNamespace
from typing import Any


class _Deferred(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self.__name__), name)


def defer(package: ModuleType, *modules: str) -> None:
    """Import these modules of the package when they are used, and not when they are only named."""
    for module in modules:
        vars(package).setdefault(module, _Deferred(f"{package.__name__}.{module}"))


@cache
def import_without(module: str, unused: str) -> Any:
    """A private copy of `package.module`, in which whatever it takes from `unused` is None.

    The rest of its package is not loaded. `sys.modules` never holds the copy, so the library stays
    whole for other threads and for the user.
    """
    package = module.partition(".")[0]

    def own_import(
        name: str, outer: Any = None, inner: Any = None, names: Sequence[str] = (), level: int = 0
    ) -> Any:
        if level:
            return import_without(f"{package}.{name}", unused)
        if name == unused:
            return SimpleNamespace(**dict.fromkeys(names))
        return __import__(name, outer, inner, names)

    home: Any = find_spec(package)
    spec: Any = PathFinder.find_spec(module, home.submodule_search_locations)
    copy = module_from_spec(spec)
    vars(copy)["__builtins__"] = vars(builtins) | {"__import__": own_import}
    spec.loader.exec_module(copy)
    return copy

"""Spares the daemon the parts of its libraries that it never uses."""

import importlib
import importlib.util
import sys
from types import ModuleType


def import_without(name: str, *companions: str) -> ModuleType:
    """Import a module without the companions that its libraries load just for being installed.

    They can be imported afterwards. Call it at start-up, while no other thread imports.
    """
    hidden = dict.fromkeys(module for module in companions if module not in sys.modules)
    sys.modules.update(hidden)  # type: ignore[arg-type]  # None makes an import fail.
    try:
        return importlib.import_module(name)
    finally:
        for module in hidden:
            del sys.modules[module]

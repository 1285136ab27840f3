"""Finds what every store says of its tables, whether or not its feature is in use."""

import importlib
from functools import cache
from pathlib import Path

from memory.forget.declarations import Tables

_ROOT = Path(__file__).parents[2]
_FILES = (
    "memory/personal_data.py",
    "memory/*/personal_data.py",
    "gateway/features/*/personal_data.py",
)


@cache
def declared_tables() -> Tables:
    paths = sorted(path.relative_to(_ROOT) for files in _FILES for path in _ROOT.glob(files))
    modules = (importlib.import_module(".".join(path.with_suffix("").parts)) for path in paths)
    return {name: table for module in modules for name, table in module.TABLES.items()}

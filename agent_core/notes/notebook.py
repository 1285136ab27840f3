"""The core's one notebook."""

from agent_core.core import Core
from memory.notes.files import Notebook


def notebook_of(core: Core) -> Notebook:
    return core.shared(_open)


def _open(core: Core) -> Notebook:
    return Notebook(core.db, core.clock, core.config)

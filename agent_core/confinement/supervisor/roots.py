"""The trees that Landlock lets a command read, and spare ones for what it creates beside them.

Hiding ~/.keryx leaves ~ itself with no rule, and rules cannot be added later. So some files and
folders get a rule in advance, and are moved into place when the command makes one there.
"""

import os

from agent_core.confinement.supervisor.kernel import syscall
from agent_core.confinement.supervisor.plan import Plan
from agent_core.confinement.supervisor.rules import WRITE, Rules

_SPARES = 6
_NO_REPLACE = 1


class Roots:
    def __init__(self, plan: Plan, rules: Rules) -> None:
        self._plan = plan
        self.paths = set(rules.readable_roots())
        self._files: list[str] = []
        self._folders: list[str] = []
        parents = {path.rpartition("/")[0] for path in self.paths}
        if any(rules.access(parent) == WRITE for parent in parents):
            os.mkdir(plan.spares)
            for number in range(_SPARES):
                self._folders.append(f"{plan.spares}/folder{number}")
                self._files.append(f"{plan.spares}/file{number}")
                os.mkdir(self._folders[-1])
                os.close(os.open(self._files[-1], os.O_CREAT | os.O_WRONLY, 0o600))

    @property
    def spares(self) -> list[str]:
        return self._files + self._folders

    def holds(self, path: str) -> bool:
        """Whether it lies inside one of the trees."""
        while path:
            path = path.rpartition("/")[0]
            if (path or "/") in self.paths:
                return True
        return False

    def place_spare(self, path: str, parent: int, mode: int, *, folder: bool) -> bool:
        """Make it of a spare, if it needs one and one can be moved there."""
        spares = self._folders if folder else self._files
        if not spares or self.holds(path):
            return False
        name = os.fsencode(path.rpartition("/")[2])
        os.chmod(spares[-1], mode | 0o200)  # Moving a folder, or opening a file, needs that.
        try:
            rename = self._plan.syscalls["renameat2"]
            syscall(rename, 0, os.fsencode(spares[-1]), parent, name, _NO_REPLACE)
        except OSError:
            return False  # The plain way says why, or works on another file system.
        spares.pop()
        self.paths.add(path)
        return True

    def close(self) -> None:
        for path in self._files:
            os.unlink(path)
        for path in self._folders:
            os.rmdir(path)
        if os.path.isdir(self._plan.spares):
            os.rmdir(self._plan.spares)

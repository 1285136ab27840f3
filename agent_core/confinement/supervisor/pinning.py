"""Holds on to a path between checking it and changing it."""

import errno
import os

from agent_core.confinement.supervisor.call import Call
from agent_core.confinement.supervisor.kernel import error


class Pinned:
    """A descriptor of exactly this path, whatever links others swap in meanwhile."""

    def __init__(self, path: str) -> None:
        self._path = path or "/"

    def __enter__(self) -> int:
        self._descriptor = os.open(self._path, os.O_PATH | os.O_NOFOLLOW)
        if os.readlink(f"/proc/self/fd/{self._descriptor}") != self._path:
            os.close(self._descriptor)
            raise error(errno.ELOOP)
        return self._descriptor

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)


class PinnedNameless(Pinned):
    """A deleted file, or a pipe, that the caller has open."""

    def __init__(self, call: Call, path: str) -> None:
        if not path.startswith(f"/proc/{call.thread}/fd/"):
            raise error(errno.EACCES)
        super().__init__(path)

    def __enter__(self) -> int:
        self._descriptor = os.open(self._path, os.O_PATH)
        status = os.fstat(self._descriptor)
        if status.st_nlink and os.readlink(f"/proc/self/fd/{self._descriptor}").startswith("/"):
            os.close(self._descriptor)
            raise error(errno.EACCES)
        return self._descriptor

"""One system call that waits for its answer, and the process that made it."""

import errno
import os

from agent_core.confinement.supervisor.kernel import Listener, error
from agent_core.confinement.supervisor.links import resolve

HERE = -100
"""AT_FDCWD"""
_LONGEST_PATH = 4096
_DEEPEST = 200


class Call:
    def __init__(self, listener: Listener, number: int, thread: int) -> None:
        self._listener = listener
        self._number = number
        self.thread = thread

    def proceed(self) -> None:
        """Let the kernel carry it out, under Landlock."""
        self._listener.proceed(self._number)

    def finish(self, code: int = 0) -> None:
        self._listener.finish(self._number, code)

    def hand_over(self, descriptor: int, flags: int) -> None:
        self._listener.hand_over(self._number, descriptor, flags)

    def data(self, address: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        except (OSError, OverflowError):
            raise error(errno.EFAULT) from None
        finally:
            os.close(memory)

    def text(self, address: int) -> str:
        text, ended, _ = self.data(address, _LONGEST_PATH).partition(b"\0")
        if not ended:
            raise error(errno.ENAMETOOLONG)
        return os.fsdecode(text)

    def path(self, folder: int, name: str, *, follow: bool) -> tuple[str, list[str]]:
        """With no name, that of the descriptor itself."""
        if not name.startswith("/"):
            start = "cwd" if signed(folder) == HERE else f"fd/{signed(folder)}"
            name, follow = f"/proc/{self.thread}/{start}/{name}", follow or not name
        return resolve(name, follow=follow, process=self.thread)

    @property
    def umask(self) -> int:
        return int(_status(self.thread, b"Umask"), 8)

    @property
    def program(self) -> str:
        return os.readlink(f"/proc/{self.thread}/exe").rpartition("/")[2]

    @property
    def command_lines(self) -> list[list[str]]:
        """Those of the command's shell and of each process from there down to this one."""
        return [_command_line(process) for process in reversed(lineage(self.thread))]


def lineage(process: int) -> list[int]:
    """A process and its ancestors within the command. None if it is not the command's."""
    found: list[int] = []
    while process > 1 and len(found) < _DEEPEST:
        if process == os.getpid():
            return found
        found.append(process)
        process = int(_status(process, b"PPid"))
    return []


def signed(argument: int) -> int:
    """A C `int`, from the register that held it."""
    return (argument + 0x80000000 & 0xFFFFFFFF) - 0x80000000


def read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def _command_line(process: int) -> list[str]:
    try:
        return os.fsdecode(read(f"/proc/{process}/cmdline")).rstrip("\0").split("\0")
    except OSError:
        return [""]


def _status(process: int, field: bytes) -> bytes:
    try:
        status = read(f"/proc/{process}/status")
    except (FileNotFoundError, ProcessLookupError):
        return b"0"
    return status.partition(b"\n" + field + b":")[2].partition(b"\n")[0]

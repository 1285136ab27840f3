"""The filter that hands a command's system calls to its supervisor."""

import errno
import functools
import os
import signal
import tempfile

import pyseccomp
from pyseccomp import EQ, ERRNO, MASKED_EQ, NE, NOTIFY, Arg

from agent_core.confinement.supervisor.syscalls import FILE_CALLS, NETWORK_CALLS

_PR_SET_DUMPABLE = 4
_UNWATCHED = ("openat2", "io_uring_setup", "open_by_handle_at", "truncate64", "chown32", "lchown32")
"""Other ways to do the same. Programs fall back on the watched ones."""
_NEWER_THAN_LIBSECCOMP = (452, 463, 466, 469)  # fchmodat2, setxattrat, removexattrat, file_setattr
_ONLY_WHEN = {
    "openat": Arg(2, MASKED_EQ, os.O_PATH, 0),
    "open": Arg(1, MASKED_EQ, os.O_PATH, 0),
    "sendto": Arg(4, NE, 0),
    "prlimit64": Arg(0, NE, 0),
    "tgkill": Arg(2, NE, signal.SIGURG),  # Go sends that to itself all the time.
}


@functools.cache
def compiled_filter() -> tuple[bytes, dict[str, int]]:
    """The program, and the numbers of the calls on this architecture."""
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    rules.set_attr(pyseccomp.Attr.ACT_BADARCH, ERRNO(errno.ENOSYS))
    watched = (*FILE_CALLS, *NETWORK_CALLS)
    for name in watched:
        rules.add_rule(NOTIFY, name, *([_ONLY_WHEN[name]] if name in _ONLY_WHEN else []))
    for call in (*_UNWATCHED, *_NEWER_THAN_LIBSECCOMP):
        rules.add_rule(ERRNO(errno.ENOSYS), call)
    # The supervisor could no longer read the paths in such a process's calls.
    rules.add_rule(ERRNO(0), "prctl", Arg(0, EQ, _PR_SET_DUMPABLE), Arg(1, EQ, 0))
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        program = file.read()
    native = pyseccomp.Arch.NATIVE
    return program, {n: pyseccomp.resolve_syscall(native, n) for n in (*watched, "seccomp")}

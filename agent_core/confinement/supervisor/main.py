"""Starts a command under its plan, and answers its calls until its last process has ended."""

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`.
import _socket
import errno
import fcntl
import marshal
import os
import select
import sys

from agent_core.confinement.supervisor import kernel
from agent_core.confinement.supervisor import plan as events
from agent_core.confinement.supervisor.call import Call, read
from agent_core.confinement.supervisor.files import Files
from agent_core.confinement.supervisor.network import Network
from agent_core.confinement.supervisor.plan import Plan
from agent_core.confinement.supervisor.roots import Roots
from agent_core.confinement.supervisor.syscalls import FILE_CALLS, NETWORK_CALLS
from agent_core.confinement.supervisor.watch import Watch

# What root keeps. CHOWN, DAC_OVERRIDE, FOWNER and FSETID:
_FILE_CAPABILITIES = sum(1 << number for number in (0, 1, 3, 4))
# KILL, NET_BIND_SERVICE, NET_ADMIN, NET_RAW, SYS_NICE, SYS_RESOURCE and SYSLOG:
_HOST_CAPABILITIES = sum(1 << number for number in (5, 10, 12, 13, 23, 24, 34))
_ENDING_SIGNALS = (_signal.SIGTERM, _signal.SIGINT, _signal.SIGHUP, _signal.SIGQUIT)


def main() -> None:
    if os.fork():  # Keryx waits for its own child, and a command may leave a daemon behind.
        os._exit(0)
    if not (size := int.from_bytes(_read(4))):
        os._exit(0)  # It stood by, and no command came.
    trace, workspace, argv = marshal.loads(_read(size))
    os.chdir(workspace)
    log = os.open(trace, os.O_RDWR | os.O_APPEND)
    fcntl.flock(log, fcntl.LOCK_SH)
    plan = Plan(**marshal.loads(os.pread(log, os.fstat(log).st_size, 0))[1])
    watch = Watch(plan, log)
    roots = Roots(plan, watch.rules)
    try:
        if listener := _start(watch, roots, argv):
            _serve(listener, watch, roots)
    finally:
        watch.end()
        roots.close()
    os._exit(0)


def _read(size: int) -> bytes:
    """No more than that, since the rest is the command's input."""
    data = b""
    while len(data) < size and (more := os.read(0, size - len(data))):
        data += more
    return data


def _start(watch: Watch, roots: Roots, argv: list[str]) -> kernel.Listener | None:
    plan = watch.plan
    kernel.keep_capabilities(_FILE_CAPABILITIES | (0 if plan.confined else _HOST_CAPABILITIES))
    kernel.adopt_orphans()
    ruleset = kernel.make_ruleset([*roots.paths, *roots.spares])
    environment = _first_environment()
    ours, theirs = _socket.socketpair()
    if os.fork() == 0:
        try:
            os.setpgid(0, 0)
            for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores them.
                _signal.signal(number, _signal.SIG_DFL)
            calls = kernel.restrict_self(ruleset, plan.filter, plan.syscalls["seccomp"])
            kernel.send_descriptor(theirs, calls)
            os.execvpe(argv[0], argv, environment)
        except OSError as error:
            print(f"The command cannot be supervised: {error}", file=sys.stderr, flush=True)
        finally:
            os._exit(126)
    theirs.close()
    for number in _ENDING_SIGNALS:  # The command may need its calls answered while it ends.
        _signal.signal(number, _signal.SIG_IGN)
    _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)  # The kernel then reaps them.
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):  # Keryx learns of the command's end from the end of its output.
        os.dup2(nothing, stream)
    descriptor = kernel.receive_descriptor(ours)
    return None if descriptor is None else kernel.Listener(descriptor)


def _first_environment() -> dict[bytes, bytes]:
    """Python adds a locale to `os.environ`."""
    entries = (entry.partition(b"=") for entry in read("/proc/self/environ").split(b"\0") if entry)
    return {name: value for name, _, value in entries}


def _serve(listener: kernel.Listener, watch: Watch, roots: Roots) -> None:
    handlers = {
        watch.plan.syscalls[name]: (getattr(handler, str(method)), layout)
        for handler, table in ((Files(watch, roots), FILE_CALLS), (Network(watch), NETWORK_CALLS))
        for name, (method, *layout) in table.items()
    }
    waiting = select.poll()
    waiting.register(listener.descriptor, select.POLLIN)
    while waiting.poll()[0][1] != select.POLLHUP:
        if (received := listener.receive()) is None:
            continue
        identifier, thread, number, arguments = received
        call, (handle, layout) = Call(listener, identifier, thread), handlers[number]
        try:
            handle(call, *[arguments[int(a)] if isinstance(a, str) else a for a in layout])
        except OSError as error:
            call.finish(error.errno or errno.EIO)
        except Exception as error:  # The call fails, and Keryx says why.
            watch.note(events.FAULT, repr(error))
            call.finish(errno.EIO)

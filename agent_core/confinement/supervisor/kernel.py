"""Landlock, seccomp notifications and capabilities, as the kernel's headers define them."""

import _socket
import ctypes
import errno
import fcntl
import os
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

LANDLOCK_CREATE_RULESET, LANDLOCK_ADD_RULE, LANDLOCK_RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _READ_FILE = 1 << 1, 1 << 2
_REMOVE_AND_MAKE = 0x1DF0  # All but making a socket, which only the caller's own `bind` can do.
_PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 36, 38
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5
_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_CONTINUE, _ADD_AND_SEND, _WAKE_ON_THIS_CPU = 1, 2, 1
_NOTIFICATION = struct.Struct("=QIIiIQ6Q")
_libc = ctypes.CDLL(None, use_errno=True)


def syscall(number: int, *arguments: object) -> int:
    return _checked(_libc.syscall(*_as_c((number, *arguments))))


def adopt_orphans() -> None:
    """Yama lets a process read the memory of its descendants alone."""
    _checked(_libc.prctl(*_as_c((_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))))


def keep_capabilities(mask: int) -> None:
    """Root loses the rest. Other users have none to lose."""
    header = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))
    held = ctypes.create_string_buffer(24)
    _checked(_libc.capget(header, held))
    effective, permitted, _, effective_high, permitted_high, _ = struct.unpack("6I", held.raw)
    low, high = mask & 0xFFFFFFFF, mask >> 32
    kept = (effective & low, permitted & low, 0, effective_high & high, permitted_high & high, 0)
    _checked(_libc.capset(header, struct.pack("6I", *kept)))


def make_ruleset(readable: "Iterable[str]") -> int:
    """What it may read in /dev it may write too, since nobody else can open a device for it."""
    handled = struct.pack("Q", _READ_FILE | _WRITE_FILE | _REMOVE_AND_MAKE)
    ruleset = syscall(LANDLOCK_CREATE_RULESET, handled, len(handled), 0)
    for path in readable:
        access = _READ_FILE | _WRITE_FILE if f"{path}/".startswith("/dev/") else _READ_FILE
        try:
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue  # What is gone or closed to us needs no rule.
        try:
            syscall(LANDLOCK_ADD_RULE, ruleset, 1, struct.pack("=Qi", access, descriptor), 0)
        except OSError as error:
            if error.errno != errno.EBADFD:  # As for a mounted namespace.
                raise
        finally:
            os.close(descriptor)
    return ruleset


def restrict_self(ruleset: int, program: bytes, seccomp: int) -> int:
    """Bind this process and its descendants. Return where their filtered calls arrive."""
    _checked(_libc.prctl(*_as_c((_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))))
    syscall(LANDLOCK_RESTRICT_SELF, ruleset, 0)
    instructions = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    try:
        return syscall(seccomp, _SET_MODE_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, described)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    return syscall(seccomp, _SET_MODE_FILTER, _NEW_LISTENER, described)  # Before Linux 5.19.


def send_descriptor(channel: _socket.socket, descriptor: int) -> None:
    channel.sendmsg(
        [b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", descriptor))]
    )


def receive_descriptor(channel: _socket.socket) -> int | None:
    _, attached, _, _ = channel.recvmsg(1, _socket.CMSG_SPACE(4))
    return int(struct.unpack("i", attached[0][2])[0]) if attached else None


class Listener:
    """The calls that wait for an answer. One whose process has ended needs none."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        try:
            fcntl.ioctl(descriptor, _SET_FLAGS, _WAKE_ON_THIS_CPU)
        except OSError:
            pass  # Before Linux 6.6 each call is a little slower.

    def receive(self) -> tuple[int, int, int, list[int]] | None:
        """The call's id, its thread, its number and its arguments."""
        received = bytearray(_NOTIFICATION.size)
        if not self._control(_RECEIVE, received):
            return None
        call, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(received)
        return call, thread, number, arguments

    def proceed(self, call: int) -> None:
        self._control(_SEND, bytearray(struct.pack("=QqiI", call, 0, 0, _CONTINUE)))

    def finish(self, call: int, error: int = 0) -> None:
        self._control(_SEND, bytearray(struct.pack("=QqiI", call, 0, -error, 0)))

    def hand_over(self, call: int, descriptor: int, flags: int) -> None:
        request = struct.pack("=QIIII", call, _ADD_AND_SEND, descriptor, 0, flags & os.O_CLOEXEC)
        try:
            self._control(_ADD_DESCRIPTOR, bytearray(request))
        finally:
            os.close(descriptor)

    def _control(self, request: int, data: bytearray) -> bool:
        try:
            fcntl.ioctl(self.descriptor, request, data)
        except (FileNotFoundError, ProcessLookupError, InterruptedError):
            return False
        return True


def error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _as_c(arguments: "Iterable[object]") -> list[object]:
    return [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]


def _checked(result: int) -> int:
    if result < 0:
        raise error(ctypes.get_errno())
    return result

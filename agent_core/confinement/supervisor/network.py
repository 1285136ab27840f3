"""Calls that reach other programs: refused to a confined command, and watched on the host."""

import _socket
import errno
import os
import sys

from agent_core.confinement.supervisor.call import HERE, Call, lineage, read, signed
from agent_core.confinement.supervisor.kernel import error
from agent_core.confinement.supervisor.plan import NEEDS_OPERATOR
from agent_core.confinement.supervisor.programs import hosts_named, only_looks
from agent_core.confinement.supervisor.rules import HIDDEN, WRITE
from agent_core.confinement.supervisor.watch import Watch

_INTERNET = (_socket.AF_INET, _socket.AF_INET6)
_SOCKET_KIND = 0xF
_SSH, _DNS = 22, 53
_DATABASE_PORTS = (1433, 3306, 5432, 6379, 11211, 27017)
_NAME_TOOLS = ("dig", "drill", "host", "nslookup")
_LISTENING = b"0A"


class Network:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._trusted_addresses: set[str] | None = None

    def socket(self, call: Call, family: int, kind: int) -> None:
        """A local stream is of no use until it connects. A datagram can be sent anywhere."""
        family, kind = signed(family), kind & _SOCKET_KIND
        local = family == _socket.AF_UNIX and kind in (_socket.SOCK_STREAM, _socket.SOCK_SEQPACKET)
        # With no capability, as in `ip address`, netlink only reads.
        harmless = local or (family == _socket.AF_NETLINK and self._watch.plan.confined)
        if self._watch.confined and not harmless:
            if family == _socket.AF_UNIX:
                raise error(errno.EACCES)  # As for syslog, which is not worth a note.
            raise self._watch.refusal("the network")
        call.proceed()

    def connect(self, call: Call, address: int, size: int) -> None:
        family, host, port = _address(call, address, size)
        if family == _socket.AF_UNIX:
            self._check_socket(call, host)
        elif self._watch.confined:
            raise self._watch.refusal("the network")
        elif family in _INTERNET:
            if port == _SSH and _is_this_machine(family, host):
                raise self._watch.refusal("a login on this machine", operator=True)
            if not self._is_trusted(call, host, port):
                named = hosts_named(call.command_lines[-1]) or [host]
                shown = named[0][:100].encode(errors="replace").decode()
                self._watch.taint(f"a command's download from {shown}")
        call.proceed()

    def send_to(self, call: Call, address: int, size: int) -> None:
        if self._watch.plan.confined:
            call.proceed()  # It has no socket that heeds an address, but netlink.
        else:
            self.connect(call, address, size)

    def bind(self, call: Call, address: int, size: int) -> None:
        family, host, port = _address(call, address, size)
        if self._watch.confined and family != _socket.AF_NETLINK:
            raise self._watch.refusal("the network")
        if family == _socket.AF_UNIX and not host.startswith("\0"):
            self._watch.require(call.path(HERE, host, follow=False)[0], WRITE)
        elif family in _INTERNET and port and not _is_loopback(host):
            self._watch.taint("a command that listens to the network")
        call.proceed()

    def listen(self, call: Call, descriptor: int) -> None:
        if self._watch.confined:
            raise self._watch.refusal("the network")
        self._watch.listens(os.readlink(f"/proc/{call.thread}/fd/{signed(descriptor)}"))
        call.proceed()

    def reach_process(self, call: Call, target: int) -> None:
        target = signed(target)
        if self._watch.confined and target and not lineage(abs(target)):
            if not os.path.exists(f"/proc/{abs(target)}"):
                raise error(errno.ESRCH)
            raise self._watch.refusal("other programs")
        call.proceed()

    def privileged(self, call: Call) -> None:
        """It will fail, and the program may not say why."""
        self._watch.note(NEEDS_OPERATOR, "changing users or mounts")
        call.proceed()

    def host_only(self, call: Call) -> None:
        if self._watch.confined:
            raise error(errno.EPERM)
        call.proceed()

    def _check_socket(self, call: Call, name: str) -> None:
        abstract = name.startswith("\0")
        path = name[1:] if abstract else call.path(HERE, name, follow=True)[0]
        if not abstract:
            os.lstat(path)  # glibc tries sockets that are seldom there.
        keryx = path.startswith("/") and self._watch.host_rules.access(path) == HIDDEN
        closed = path.startswith(self._watch.plan.closed_sockets)
        if keryx or (closed and not only_looks(call.command_lines[-1])):
            raise self._watch.refusal(path, operator=True)
        if self._watch.confined:
            raise self._watch.refusal(path)
        self._watch.learns()

    def _is_trusted(self, call: Call, host: str, port: int) -> bool:
        if port == 0 or (port == _DNS and call.program not in _NAME_TOOLS):
            return True
        local = _is_loopback(host) or host in ("::", "0.0.0.0")
        if self._watch.is_routine(call) or (
            local and (port in _DATABASE_PORTS or self._is_own_port(port))
        ):
            self._watch.learns()
            return True
        trusted = self._watch.plan.trusted_hosts
        # Names first: one address can serve many sites, and a proxy serves them all.
        if named := hosts_named(call.command_lines[-1]):
            return all(name in trusted for name in named)
        if self._trusted_addresses is None:
            self._trusted_addresses = {address for name in trusted for address in _addresses(name)}
        return host in self._trusted_addresses

    def _is_own_port(self, port: int) -> bool:
        """Whether a clean command of Keryx's listens there."""
        tables = (path for path in ("/proc/net/tcp", "/proc/net/tcp6") if os.path.exists(path))
        rows = (line.split() for table in tables for line in read(table).splitlines()[1:])
        sockets = [r[9] for r in rows if r[3] == _LISTENING and int(r[1][-4:], 16) == port]
        links = (f"{self._watch.plan.pending}/socket:[{int(inode)}]" for inode in sockets)
        return all(map(os.path.lexists, links))  # With no listener, nothing can arrive.


def _address(call: Call, address: int, size: int) -> tuple[int, str, int]:
    raw = call.data(address, min(size & 0xFFFF, 128)).ljust(24, b"\0")
    family, port = int.from_bytes(raw[:2], sys.byteorder), int.from_bytes(raw[2:4], "big")
    if family == _socket.AF_UNIX:
        return family, os.fsdecode(raw[2:3] + raw[3:].partition(b"\0")[0]), 0
    if family == _socket.AF_INET:
        return family, _socket.inet_ntop(family, raw[4:8]), port
    if family == _socket.AF_INET6:
        return family, _socket.inet_ntop(family, raw[8:24]).removeprefix("::ffff:"), port
    return family, "", 0


def _is_loopback(host: str) -> bool:
    return host.startswith("127.") or host == "::1"


def _is_this_machine(family: int, host: str) -> bool:
    probe = _socket.socket(family if ":" in host else _socket.AF_INET, _socket.SOCK_DGRAM)
    try:
        probe.bind((host, 0))
    except OSError:
        return False
    finally:
        probe.close()
    return True


def _addresses(name: str) -> list[str]:
    try:
        return [str(found[4][0]) for found in _socket.getaddrinfo(name.encode(), None)]
    except OSError:
        return []

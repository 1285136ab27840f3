"""Calls that name a file. The supervisor makes each change itself, on the path that it checked."""

import _thread
import errno
import os
import stat

from agent_core.confinement.supervisor import plan as events
from agent_core.confinement.supervisor.call import Call, lineage
from agent_core.confinement.supervisor.kernel import error, syscall
from agent_core.confinement.supervisor.links import status_of
from agent_core.confinement.supervisor.pinning import Pinned, PinnedNameless
from agent_core.confinement.supervisor.roots import Roots
from agent_core.confinement.supervisor.rules import HIDDEN, READ, WRITE
from agent_core.confinement.supervisor.watch import Watch

NO_FOLLOW, REMOVE_FOLDER, FOLLOW = 0x100, 0x200, 0x400
_EXCHANGE = 2
_NEW = os.O_CREAT | os.O_EXCL


class Files:
    def __init__(self, watch: Watch, roots: Roots) -> None:
        self._watch = watch
        self._roots = roots

    def open(self, call: Call, folder: int, address: int, flags: int, mode: int) -> None:
        flags &= 0x7FFFFFFF
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise error(errno.EOPNOTSUPP)  # Programs then use a file with a name.
        if flags & os.O_TRUNC and not flags & os.O_ACCMODE:
            raise error(errno.EINVAL)  # Older Landlock takes this for a read.
        name = self._name(call, address)
        follow = name.endswith("/") or not (flags & os.O_NOFOLLOW or flags & _NEW == _NEW)
        path, links = call.path(folder, name, follow=follow)
        status = status_of(path)
        if path.startswith(("/proc/", "/sys/")):
            self._open_virtual(call, path, flags)
        elif name.endswith("/") and not (status and stat.S_ISDIR(status.st_mode)):
            call.proceed()
        elif status is None:
            self._create(call, path, flags, mode)
        elif stat.S_ISDIR(status.st_mode):
            if self._watch.rules.access(path) == HIDDEN and not any(self._watch.rules.below(path)):
                self._watch.require(path, READ)
            self._watch.lists(path, status)
            call.proceed()
        else:
            self._open_existing(call, path, links, status, flags)

    def execute(self, call: Call, folder: int, address: int) -> None:
        path, links = call.path(folder, call.text(address), follow=True)
        if (status := status_of(path)) and stat.S_ISREG(status.st_mode):
            self._watch.require(path, READ)
            self._read(call, path, links, status, executes=True)
            if os.getuid() and (status.st_mode & stat.S_ISUID or _has_capabilities(path)):
                self._watch.note(events.NEEDS_OPERATOR, f"the privileges of {path}")
            if path not in self._roots.paths and not self._roots.holds(path):
                self._watch.note(events.TOO_NEW, path)
            self._watch.runs_another_program(call)
        call.proceed()

    def make_folder(self, call: Call, folder: int, address: int, mode: int) -> None:
        path = self._vacant(call, folder, address)
        parent, _, name = path.rpartition("/")
        self._watch.names(call, path)
        os.umask(umask := call.umask)
        with Pinned(parent) as pinned:
            if not self._roots.place_spare(path, pinned, mode & 0o1777 & ~umask, folder=True):
                os.mkdir(name, mode & 0o7777, dir_fd=pinned)
        call.finish()

    def make_node(self, call: Call, folder: int, address: int, mode: int) -> None:
        if stat.S_IFMT(mode & 0xFFFF) not in (0, stat.S_IFREG, stat.S_IFIFO):
            raise error(errno.EPERM)
        path = self._vacant(call, folder, address)
        parent, _, name = path.rpartition("/")
        self._watch.names(call, path)
        os.umask(call.umask)
        with Pinned(parent) as pinned:
            os.mknod(name, mode & 0xFFFF, dir_fd=pinned)
        call.finish()

    def make_symlink(self, call: Call, target: int, folder: int, address: int) -> None:
        path = self._vacant(call, folder, address)
        parent, _, name = path.rpartition("/")
        self._watch.writes(call, path)
        with Pinned(parent) as pinned:
            os.symlink(call.text(target), name, dir_fd=pinned)
        call.finish()

    def link(self, call: Call, folder: int, old: int, to: int, new: int, flags: int) -> None:
        source, _ = call.path(folder, self._name(call, old), follow=bool(flags & FOLLOW))
        status, path = os.lstat(source), self._vacant(call, to, new)
        self._watch.require(source, READ)
        if self._watch.rules.access(source) < WRITE or self._watch.is_history(source, removed=True):
            raise error(errno.EXDEV)  # Its new name could be written. Programs then copy it.
        self._watch.reads(call, source, status, may_run=False)
        self._watch.writes(call, path)
        (here, _, name), (there, _, new_name) = source.rpartition("/"), path.rpartition("/")
        with Pinned(here) as origin, Pinned(there) as goal:
            os.link(name, new_name, src_dir_fd=origin, dst_dir_fd=goal, follow_symlinks=False)
        call.finish()

    def remove(self, call: Call, folder: int, address: int, flags: int) -> None:
        path = self._entry(call, folder, address)
        os.lstat(path)  # `rm -f` forgives only a missing file.
        self._watch.require(path, WRITE)
        if not flags & REMOVE_FOLDER:
            self._watch.spare_history(path, removed=True)
        parent, _, name = path.rpartition("/")
        with Pinned(parent) as pinned:
            (os.rmdir if flags & REMOVE_FOLDER else os.unlink)(name, dir_fd=pinned)
        self._watch.removed(path)
        self._roots.paths.discard(path)
        call.finish()

    def rename(self, call: Call, folder: int, old: int, to: int, new: int, flags: int) -> None:
        source, path = self._entry(call, folder, old), self._entry(call, to, new)
        status = os.lstat(source)
        if call.text(new).endswith("/") and not stat.S_ISDIR(status.st_mode):
            raise error(errno.ENOTDIR)
        for each in (source, path):
            self._watch.require(each, WRITE)
            self._watch.spare_history(each, removed=each == source)
            if self._watch.rules.below(each) - {WRITE}:  # What it holds would leave its rules.
                operator = bool(self._watch.host_rules.below(each) - {WRITE})
                raise self._watch.refusal(each, operator=operator)
        self._watch.reads(call, source, status, may_run=False)
        arrivals = (source, path) if flags & _EXCHANGE else (path,)
        for each in arrivals:
            self._watch.writes(call, each, events.MOVED)
        (here, _, name), (there, _, new_name) = source.rpartition("/"), path.rpartition("/")
        with Pinned(here) as origin, Pinned(there) as goal:
            number = self._watch.plan.syscalls["renameat2"]
            syscall(number, origin, os.fsencode(name), goal, os.fsencode(new_name), flags & 0xFF)
        for each in arrivals if stat.S_ISDIR(status.st_mode) or flags & _EXCHANGE else ():
            self._watch.moved(each)
        if source not in arrivals:
            self._watch.removed(source)
        self._roots.paths -= {source, path}
        call.finish()

    def truncate(self, call: Call, folder: int, address: int, length: int) -> None:
        path = self._writable(call, folder, address)
        self._watch.spare_history(path, removed=True)
        self._watch.writes(call, path)
        with Pinned(path) as pinned:
            os.truncate(f"/proc/self/fd/{pinned}", length)
        call.finish()

    def change_mode(self, call: Call, folder: int, address: int, mode: int) -> None:
        path = self._writable(call, folder, address)
        pinned = PinnedNameless(call, path) if path.startswith("/proc/") else Pinned(path)
        with pinned as descriptor:
            os.chmod(f"/proc/self/fd/{descriptor}", mode & 0o7777)
        call.finish()

    def change_details(self, call: Call, folder: int, address: int, flags: int) -> None:
        """Times and owners. A race could change those of another file, but never its content."""
        self._writable(call, folder, address, follow=not flags & NO_FOLLOW)
        call.proceed()

    def change_attributes(self, call: Call, folder: int, address: int, flags: int) -> None:
        if self._watch.confined:
            raise error(errno.EOPNOTSUPP)  # They hold permissions too.
        self.change_details(call, folder, address, flags)

    def _open_virtual(self, call: Call, path: str, flags: int) -> None:
        _, _, process, *rest = path.split("/")
        if flags & os.O_ACCMODE and rest[:1] == ["fd"] and os.path.isfile(path):
            with PinnedNameless(call, path) as pinned:  # As `> /dev/stderr`, where that is deleted.
                call.hand_over(os.open(f"/proc/self/fd/{pinned}", flags), flags)
            return
        if rest in (["fd"], ["environ"]) and process.isdecimal() and not lineage(int(process)):
            self._watch.note(events.NEEDS_OPERATOR, "the files and variables of other programs")
        elif flags & os.O_ACCMODE and not process.isdecimal():
            self._watch.note(events.NEEDS_OPERATOR, path)
        if process.isdecimal() and int(process) != call.thread:
            self._watch.learns()
        call.proceed()

    def _create(self, call: Call, path: str, flags: int, mode: int) -> None:
        if not flags & os.O_CREAT:
            call.proceed()  # The kernel knows why it is not there.
            return
        self._watch.require(path, WRITE)
        self._watch.writes(call, path)
        parent, _, name = path.rpartition("/")
        os.umask(umask := call.umask)
        with Pinned(parent) as pinned:
            spare = self._roots.place_spare(path, pinned, mode & 0o777 & ~umask, folder=False)
            opening = flags & ~_NEW if spare else flags
            descriptor = os.open(name, opening | os.O_NOFOLLOW, mode & 0o7777, dir_fd=pinned)
        if spare:
            os.fchmod(descriptor, mode & 0o7777 & ~umask)
        call.hand_over(descriptor, flags)

    def _open_existing(
        self, call: Call, path: str, links: list[str], status: os.stat_result, flags: int
    ) -> None:
        if flags & _NEW == _NEW:
            raise error(errno.EEXIST)
        writes, plain = flags & os.O_ACCMODE, stat.S_ISREG(status.st_mode)
        if plain and not flags & os.O_TRUNC:
            self._read(call, path, links, status, may_run=writes != os.O_WRONLY)
        self._watch.require(path, WRITE if writes else READ)
        # A command that was confined midway still has the host's Landlock rules.
        landlocked = self._watch.confined == self._watch.plan.confined and self._roots.holds(path)
        if (landlocked and not writes) or not (plain or stat.S_ISFIFO(status.st_mode)):
            call.proceed()
        elif plain:
            if writes:
                self._watch.spare_history(path, removed=not flags & os.O_APPEND)
                self._watch.writes(call, path)
            _open_for(call, path, flags)
        else:
            _thread.start_new_thread(_open_for, (call, path, flags))  # It waits for its other end.

    def _read(
        self, call: Call, path: str, links: list[str], status: os.stat_result, **how: bool
    ) -> None:
        for link in links:
            if not link.startswith("/proc/") and (of_link := status_of(link)):
                self._watch.reads(call, link, of_link, **how)
        self._watch.reads(call, path, status, **how)
        self._watch.learns(path)

    def _name(self, call: Call, address: int) -> str:
        if name := call.text(address):
            return name
        raise error(errno.ENOENT)

    def _entry(self, call: Call, folder: int, address: int) -> str:
        """The path of a name that is to be removed or replaced."""
        name = self._name(call, address)
        if name.rstrip("/").rpartition("/")[2] in ("", ".", ".."):
            raise error(errno.EINVAL)
        path, _ = call.path(folder, name, follow=False)
        if name.endswith("/") and (status := status_of(path)) and not stat.S_ISDIR(status.st_mode):
            raise error(errno.ENOTDIR)
        return path

    def _vacant(self, call: Call, folder: int, address: int) -> str:
        path, _ = call.path(folder, self._name(call, address), follow=False)
        if status_of(path):
            raise error(errno.EEXIST)  # `mkdir -p` tries each folder on its way.
        self._watch.require(path, WRITE)
        return path

    def _writable(self, call: Call, folder: int, address: int, *, follow: bool = True) -> str:
        """With no address, the file of the descriptor."""
        path, _ = call.path(folder, call.text(address) if address else "", follow=follow)
        if not path.startswith(f"/proc/{call.thread}/fd/"):
            os.lstat(path)
            self._watch.require(path, WRITE)
        elif not status_of(path):
            raise error(errno.EBADF)
        return path


def _has_capabilities(path: str) -> bool:
    try:
        return bool(os.getxattr(path, "security.capability"))
    except OSError:
        return False


def _open_for(call: Call, path: str, flags: int) -> None:
    parent, _, name = path.rpartition("/")
    try:
        with Pinned(parent) as pinned:
            descriptor = os.open(name, flags & ~os.O_CREAT | os.O_NOFOLLOW, dir_fd=pinned)
        call.hand_over(descriptor, flags)
    except OSError as failure:
        call.finish(failure.errno or errno.EIO)

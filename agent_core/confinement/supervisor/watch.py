"""A command's state: whether it is tainted or confined by now, and what it has written."""

import errno
import os
import time

from agent_core.confinement.supervisor import git
from agent_core.confinement.supervisor import plan as events
from agent_core.confinement.supervisor.call import Call, read
from agent_core.confinement.supervisor.kernel import error
from agent_core.confinement.supervisor.links import status_of
from agent_core.confinement.supervisor.marks import MarkReader, is_wordy
from agent_core.confinement.supervisor.pending import Pending
from agent_core.confinement.supervisor.plan import Plan
from agent_core.confinement.supervisor.programs import COPIERS, is_routine, runs_as_code
from agent_core.confinement.supervisor.rules import WRITE, Rules

_MOST_NOTES = 20
_MOST_REMEMBERED = 1000


class Watch:
    def __init__(self, plan: Plan, log: int) -> None:
        self.plan = plan
        self.confined = plan.confined
        self.source = plan.source
        self.host_rules = Rules(plan.host_rules)
        self.rules = Rules(plan.confined_rules) if plan.confined else self.host_rules
        self._log = log
        self._marks = MarkReader(*plan.marks)
        self._pending = Pending(plan.pending)
        self._written: dict[str, str] = {}
        self._removed: set[tuple[str, str]] = set()
        """Logged already. A database makes the same journal file for each transaction."""
        self._notes: set[tuple[str, str]] = set()
        self._routine: dict[int, bool] = {}
        self._listening: list[str] = []
        self._privy = self._read_marked = False

    def require(self, path: str, access: int) -> None:
        if self.rules.access(path) < access:
            raise self.refusal(path, operator=self.host_rules.access(path) < access)
        if access == WRITE and git.steers_git(path) and self._is_the_persons_repository(path):
            raise self.refusal("git's settings and hooks")

    def is_history(self, path: str, *, removed: bool = False) -> bool:
        stored = git.is_history(path, removed=removed)
        return stored and os.path.lexists(path) and self._is_the_persons_repository(path)

    def spare_history(self, path: str, *, removed: bool = False) -> None:
        if self.is_history(path, removed=removed):
            raise self.refusal("the history in git")

    def refusal(self, subject: str, *, operator: bool = False) -> OSError:
        self.note(events.NEEDS_OPERATOR if operator else events.REFUSED, subject)
        return error(errno.EACCES)

    def note(self, kind: str, subject: str) -> None:
        if (kind, subject) not in self._notes and len(self._notes) < _MOST_NOTES:
            self._notes.add((kind, subject))
            events.log(self._log, kind, subject)

    def taint(self, source: str, since: int = 0) -> None:
        """A file that has not changed since then cannot hold anything from the source."""
        if self.source:
            return
        self.source = source
        events.log(self._log, events.TAINTED, source)
        events.log(self._log, events.TAINTED_AT, str(since or time.time_ns()))
        for path in self._written:  # In `curl URL > file`, the file is opened first.
            self._mark(path, events.WROTE)
        for link in self._listening:
            os.unlink(link)

    def learns(self, path: str = "") -> None:
        """It reads a file, or with no path something else that may be the person's."""
        if not self._privy and not f"{path}/".startswith(self.plan.public):
            self._privy = True
            events.log(self._log, events.PRIVATE, path)

    def lists(self, folder: str, status: os.stat_result) -> None:
        self.learns(folder)
        if not self.source and (mark := self._marks.find_names(folder, status)):
            self.taint(mark.description)

    def reads(
        self,
        call: Call,
        path: str,
        status: os.stat_result,
        *,
        may_run: bool = True,
        executes: bool = False,
    ) -> None:
        """A marked file taints, and unless the person approved it for the host, it confines."""
        if self.confined:
            return
        if path in self._written:  # Since a download, it may be that download.
            if self.source and not self.plan.granted and may_run and _runs(call, path, executes):
                self._confine(path)
            return
        if (mark := self._marks.find(path, status)) is None:
            return
        self.taint(mark.description)
        self._read_marked, runs = True, _runs(call, path, executes)
        # Its own earlier output, such as a cache, is data. Only a grant lets it run that.
        own = mark.command == self.plan.command and (self.plan.granted or not runs)
        if own or mark.number <= self.plan.approved_marks:
            return
        if may_run and (git.steers_git(path) or call.program not in COPIERS):
            self._confine(path)
            if runs and self.plan.unattended:
                raise self.refusal(path)

    def writes(self, call: Call, path: str, how: str = events.WROTE) -> None:
        """Call it before the change, so that no reader can come between."""
        # Even `git status` rewrites the index, which holds no text but names.
        if self._written.get(path) == how or path.endswith(("/.git/index", "/.git/index.lock")):
            return
        if self.confined or not (self.is_routine(call) or self._is_bookkeeping(call, path)):
            self._written[path] = how
            if self.source:
                self._mark(path, how)

    def names(self, call: Call, path: str) -> None:
        """It makes a folder or a pipe."""
        if is_wordy(path.rpartition("/")[2]):
            self.writes(call, path)

    def moved(self, folder: str) -> None:
        """A folder has arrived here."""
        if self.source and folder in self._written and not os.path.islink(folder):
            for inner, _, names in os.walk(folder):
                for name in names:
                    self._mark(f"{inner}/{name}", events.MOVED)

    def removed(self, path: str) -> None:
        if (how := self._written.pop(path, None)) and self.source:
            self._pending.remove(path)
            if len(self._removed) > _MOST_REMEMBERED:
                self._removed.clear()
            self._removed.add((how, path))

    def listens(self, socket: str) -> None:
        """What a clean command serves is not outside text."""
        link = f"{self.plan.pending}/{socket}"
        if not self.source and link not in self._listening:
            events.log(self._log, events.LISTENS, socket)
            os.close(os.open(link, os.O_CREAT, 0o600))
            self._listening.append(link)

    def is_routine(self, call: Call) -> bool:
        if call.thread not in self._routine:
            if len(self._routine) > _MOST_REMEMBERED:
                self._routine.clear()
            self._routine[call.thread] = is_routine(call.command_lines)
        return self._routine[call.thread]

    def runs_another_program(self, call: Call) -> None:
        self._routine.pop(call.thread, None)

    def end(self) -> None:
        if os.path.exists(self.plan.fed):
            self.taint(read(self.plan.fed).decode(), since=1)
        events.log(self._log, events.ENDED, str(time.time_ns()))

    def _is_the_persons_repository(self, path: str) -> bool:
        """For a confined command. What outside text cloned or began, it may wreck."""
        config = git.config_of(path)
        status = status_of(config) if self.confined else None
        return status is not None and self._marks.find(config, status) is None

    def _is_bookkeeping(self, call: Call, path: str) -> bool:
        """What a program keeps for itself, whatever it fetches."""
        if "/__pycache__/" in path or "/.pytest_cache/" in path:
            return not self._read_marked and call.program.startswith("python")
        return "known_hosts" in path and call.program == "ssh"

    def _confine(self, path: str) -> None:
        self.confined, self.rules = True, Rules(self.plan.confined_rules)
        events.log(self._log, events.CONFINED_BY, path)

    def _mark(self, path: str, how: str) -> None:
        if (how, path) not in self._removed:
            events.log(self._log, how, path)
        self._pending.add(path, "" if self.confined else self.plan.command, self.source)


def _runs(call: Call, path: str, executes: bool) -> bool:
    return executes or runs_as_code(call.program, path)

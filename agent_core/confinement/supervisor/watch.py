"""A command's state: whether it is tainted or confined by now, and what it has written."""

import errno
import os
import stat
import time

from agent_core.confinement.supervisor import plan as events
from agent_core.confinement.supervisor.call import Call
from agent_core.confinement.supervisor.kernel import error
from agent_core.confinement.supervisor.marks import MarkReader, is_wordy, pending_mark
from agent_core.confinement.supervisor.plan import Plan
from agent_core.confinement.supervisor.programs import COPIERS, is_routine, runs_as_code
from agent_core.confinement.supervisor.rules import Rules

_MOST_NOTES = 20
_MOST_THREADS_KNOWN = 1000


class Watch:
    def __init__(self, plan: Plan, log: int) -> None:
        self.plan = plan
        self.confined = plan.confined
        self.source = plan.source
        self.host_rules = Rules(plan.host_rules)
        self.rules = Rules(plan.confined_rules) if plan.confined else self.host_rules
        self._log = log
        self._marks = MarkReader(*plan.marks)
        self._written: dict[str, str] = {}
        self._notes: set[tuple[str, str]] = set()
        self._routine: dict[int, bool] = {}
        self._listening: list[str] = []
        self._privy = False

    def require(self, path: str, access: int) -> None:
        if self.rules.access(path) < access:
            raise self.refusal(path, operator=self.host_rules.access(path) < access)

    def is_history(self, path: str, status: os.stat_result) -> bool:
        """Whether a confined command must leave it as it is, since /undo never restores history."""
        stored = self.confined and "/.git/objects/" in f"{path}/" and path not in self._written
        return stored and self._marks.find(path, status) is None

    def spare_history(self, path: str, status: os.stat_result | None) -> None:
        if status and self.is_history(path, status):
            raise self.refusal("the history in git")

    def refusal(self, subject: str, *, operator: bool = False) -> OSError:
        self.note(events.NEEDS_OPERATOR if operator else events.REFUSED, subject)
        return error(errno.EACCES)

    def note(self, kind: str, subject: str) -> None:
        if (kind, subject) not in self._notes and len(self._notes) < _MOST_NOTES:
            self._notes.add((kind, subject))
            events.log(self._log, kind, subject)

    def taint(self, source: str) -> None:
        if self.source:
            return
        self.source = source
        events.log(self._log, events.TAINTED, source)
        for path, how in self._written.items():  # In `curl URL > file`, the file comes first.
            self._mark(path, how)
        for link in self._listening:
            os.unlink(link)

    def learns(self, path: str = "") -> None:
        """It reads a file, a folder's names, or with no path the answer of one of the person's
        services."""
        if not self._privy and not f"{path}/".startswith(self.plan.public):
            self._privy = True
            events.log(self._log, events.PRIVATE, path)

    def reads(self, call: Call, path: str, status: os.stat_result, *, may_run: bool = True) -> None:
        """A marked file taints, and unless the person approved it for the host, it confines."""
        if self.confined:
            return
        if path in self._written:
            if may_run and runs_as_code(call.program, path):
                self.runs(path)
            return
        if (mark := self._marks.find(path, status)) is None:
            return
        self.taint(mark.description)
        approved = mark.number <= self.plan.approved_marks or mark.command == self.plan.command
        steers_git = "/.git/hooks/" in path or path.endswith(("/.git/config", "/.git/commondir"))
        if may_run and not approved and (steers_git or call.program not in COPIERS):
            self._confine(path)

    def lists(self, folder: str, status: os.stat_result) -> None:
        self.learns(folder)
        if not self.source and (mark := self._marks.find_names(folder, status)):
            self.taint(mark.description)

    def names(self, call: Call, path: str) -> None:
        """It makes a folder or a pipe."""
        if is_wordy(path.rpartition("/")[2]):
            self.writes(call, path)

    def runs(self, path: str) -> None:
        """What it has written since a download may be that download."""
        if self.source and path in self._written and not (self.plan.granted or self.confined):
            self._confine(path)

    def writes(self, call: Call, path: str, how: str = events.WROTE) -> None:
        """Call it before the change, so that no reader can come between."""
        # Even `git status` rewrites the index, which holds no text but names.
        if self._written.get(path) == how or path.endswith(("/.git/index", "/.git/index.lock")):
            return
        if self.confined or not self.is_routine(call):
            self._written[path] = how
            if self.source:
                self._mark(path, how)

    def moved(self, path: str) -> None:
        """A folder has arrived here."""
        if self.source and path in self._written:
            self._mark(path, events.MOVED)

    def removed(self, path: str) -> None:
        self._written.pop(path, None)

    def listens(self, socket: str) -> None:
        """What a clean command serves is not outside text."""
        link = f"{self.plan.pending}/{socket}"
        if not self.source and link not in self._listening:
            events.log(self._log, events.LISTENS, socket)
            _link(self.plan.command, link)
            self._listening.append(link)

    def is_routine(self, call: Call) -> bool:
        if call.thread not in self._routine:
            if len(self._routine) > _MOST_THREADS_KNOWN:
                self._routine.clear()
            self._routine[call.thread] = is_routine(call.command_lines)
        return self._routine[call.thread]

    def runs_another_program(self, call: Call) -> None:
        self._routine.pop(call.thread, None)

    def end(self) -> None:
        if self._written and not self.source:
            for source in events.logged(self._log, events.FED):
                self.taint(source)
        events.log(self._log, events.ENDED, str(time.time_ns()))

    def _confine(self, path: str) -> None:
        self.confined, self.rules = True, Rules(self.plan.confined_rules)
        events.log(self._log, events.CONFINED_BY, path)

    def _mark(self, path: str, how: str) -> None:
        paths = [path]
        if how == events.MOVED and os.path.lexists(path) and stat.S_ISDIR(os.lstat(path).st_mode):
            paths += (f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names)
        for each in paths:
            events.log(self._log, how, each)
            _link(f"{self.plan.command} {self.source}", pending_mark(self.plan.pending, each))


def _link(text: str, path: str) -> None:
    try:
        os.symlink(text, path)
    except FileExistsError:
        pass

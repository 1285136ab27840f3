"""A turn's place of work: one backend and a directory in it.

Tools and other features run commands and open files through a `Desk`, so all get the same checks.
Each action has an `Intent`, which the caller must have put to the policy.
"""

import asyncio
import os
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from agent_core.calls import standing_of
from agent_core.policy import Effect, Intent, Reach
from agent_core.sandboxes.backends import LOCAL, SANDBOX, Backends, Key
from agent_core.sandboxes.command import Command, Running, wait_for
from agent_core.sandboxes.contract import Files
from agent_core.sandboxes.host_files import HostFiles
from agent_core.sandboxes.protected import Protected
from agent_core.sandboxes.risks import command_caution, write_caution
from agent_core.sandboxes.shell_syntax import parse_shell
from agent_core.sandboxes.variables import VARIABLE, named_by_owner, wanted_by_skills
from agent_core.tool import Interrupted, Output, ToolError
from agent_core.turn import Turn
from memory.scopes import Role

RECEIVED = "received"
"""The folder of a workspace for files from outside. Reading them taints."""
LARGEST_FILE = 50 * 1024 * 1024
LONGEST_COMMAND = 30_000
_LONGEST_PATH = 4096
_RECEIVED_TAINT = "a received file"


class TooLarge(ToolError):
    pass


@dataclass(frozen=True)
class File:
    desk: "Desk"
    files: Files
    path: str
    reach: Reach

    @property
    def taint(self) -> str | None:
        return self.desk.taint_of(self.path)

    def intent(self, effect: Effect, preview: str = "") -> Intent:
        desk, caution = self.desk, ""
        if effect is Effect.WRITE and self.reach is not Reach.SANDBOX and desk.is_owners:
            at_home = Protected(desk.turn.core.config).inside(self.path) is not None
            lasting = at_home and self.reach is Reach.HOST
            caution = "this file shapes what I do later" if lasting else write_caution(self.path)
        # Leave to read a file is not leave to change it.
        rule = desk.rule("path" if effect is Effect.WRITE else "read", self.path)
        heading = f"{desk.name}:{self.path}" if desk.name != LOCAL else self.path
        changes = (
            (self.path,) if effect is Effect.WRITE and isinstance(self.files, HostFiles) else ()
        )
        shown = f"{heading}\n{preview}".strip()
        return Intent(effect, self.reach, shown, (rule,), caution, changes=changes)

    async def read(self, limit: int = LARGEST_FILE) -> bytes:
        data = await self.files.read(self.path, limit + 1)
        if len(data) > limit:
            raise TooLarge(f"{self.path} is over {limit:,} bytes. Use a command to take a part.")
        return data

    async def write(self, data: bytes) -> None:
        await self.files.write(self.path, data)


@dataclass(frozen=True)
class Desk:
    turn: Turn
    name: str
    files: Files
    reach: Reach | None
    """That of its commands. None where there is no shell."""
    directory: str
    """Empty for the backend's own."""

    @classmethod
    async def of(cls, turn: Turn, backend: str = "") -> "Desk":
        backends, scope = turn.core.shared(Backends), turn.scopes.own
        name = await _choose(turn, backends, backend)
        if name is None:
            files = HostFiles(backends.site(Key(LOCAL, scope)), confined=True)
            return cls(turn, SANDBOX, files, None, "")
        made = await backends.get(Key(name, scope))
        start = _start(turn, name)
        directory = await turn.core.db.value(
            "SELECT path FROM working_directories WHERE (conversation, backend, start) = (?, ?, ?)",
            *(turn.journal.conversation, name, start),
        )
        reach = Reach.SANDBOX if made.isolated else Reach.HOST
        return cls(turn, name, made.files, reach, directory or start)

    @property
    def is_owners(self) -> bool:
        return self.turn.role is Role.OWNER

    def rule(self, kind: str, subject: str) -> str:
        """A grant for one backend says nothing about another."""
        return f"{kind}:{subject}" if self.name == LOCAL else f"{kind}@{self.name}:{subject}"

    async def file(self, path: str) -> File:
        if not path.strip() or "\0" in path or len(path) > _LONGEST_PATH:
            raise ToolError("That is not a path. Give a file's name, such as notes.txt.")
        files = self.files
        if not isinstance(files, HostFiles) and path.startswith(f"{self.turn.workspace}/"):
            # Received files are here, wherever commands run.
            site = self.turn.core.shared(Backends).site(Key(LOCAL, self.turn.scopes.own))
            files = HostFiles(site, confined=True)
        found = await files.resolve(path, self.directory)
        reach = Reach.WORKSPACE if found.in_workspace else self.reach or Reach.HOST
        return File(self, files, found.path, reach)

    def taint_of(self, path: str) -> str | None:
        match Protected(self.turn.core.config).inside(path):
            case ("scopes", _, "workspace", folder, *_) if folder == RECEIVED:
                return _RECEIVED_TAINT
            case ("scopes", scope, *_) if scope not in self.turn.scopes.readable:
                return "another person's file"
            case None if not isinstance(self.files, HostFiles):
                return _RECEIVED_TAINT if RECEIVED in PurePosixPath(path).parts else None
        return None

    async def taint_in(self, command: str, output: str) -> str | None:
        """Whether a command read a received file, as far as its text and its output show."""
        shown = f"{self.directory}\n{command}"
        if not re.search(rf"\b{RECEIVED}\b|\*/", shown) and f"{RECEIVED}/" not in output:
            return None
        if not isinstance(self.files, HostFiles):
            return _RECEIVED_TAINT if f"{RECEIVED}/" in f"{self.directory}/{shown}" else None
        workspace = self.turn.workspace
        near = not self.directory or any(
            str(spelling) in f"{shown}{output}" for spelling in (workspace.name, workspace)
        )
        exists = near and await asyncio.to_thread(os.path.isdir, workspace / RECEIVED)
        return _RECEIVED_TAINT if exists else None

    async def intent(self, command: str) -> Intent:
        reach = self._shell_reach()
        if (
            "\0" in command
            or not 0 < len(command.strip().encode(errors="replace")) <= LONGEST_COMMAND
        ):
            raise ToolError(
                f"A command is 1 to {LONGEST_COMMAND:,} bytes of text. Put long ones in a file."
            )
        needs, caution = [self.rule("command", command)], ""
        if reach is Reach.HOST:
            caution = await asyncio.to_thread(command_caution, command)
            if wanted := wanted_by_skills(self.turn):
                grants = (await standing_of(self.turn)).grants
                if new := [name for name in wanted if VARIABLE + name not in grants]:
                    needs += (VARIABLE + name for name in new)
                    asking = f"a skill wants commands to get {', '.join(new)}"
                    caution = " and ".join(filter(None, (caution, asking)))
        where = [f"on {self.name}"] if self.name != LOCAL else []
        where += [f"in {self.directory}"] if self.directory else []
        preview = f"# {' '.join(where)}\n{command}" if where else command
        changes = await asyncio.to_thread(self._changes, command)
        return Intent(Effect.EXECUTE, reach, preview, tuple(needs), caution, changes=changes)

    def _changes(self, command: str) -> tuple[str, ...]:
        if not isinstance(self.files, HostFiles):
            return ()
        if self.name != LOCAL:
            return (str(self.turn.workspace.resolve()),)
        directory = str(self.turn.workspace / self.directory)
        script = parse_shell(command, directory, self.turn.core.config.environ.get("HOME", "/"))
        folders = (step.directory for step in script.steps)
        return tuple(dict.fromkeys(map(os.path.realpath, (directory, *folders, *script.paths))))

    async def start(self, command: str, *, takes_input: bool = False) -> Running:
        turn, variables = self.turn, {}
        if self._shell_reach() is Reach.HOST:
            variables = named_by_owner(turn) | wanted_by_skills(turn)
        return await turn.core.shared(Backends).start(
            Key(self.name, turn.scopes.own),
            Command(command, self.directory, variables, takes_input),
        )

    async def run(self, command: str, timeout: float | None = None) -> Output:
        """Run a command, such as a job's script, to its end. Nothing that it started stays."""
        running = await self.start(command)
        try:
            return await self.finish(running, timeout)
        finally:
            await running.stop()

    async def finish(self, running: Running, timeout: float | None, shown: str = "") -> Output:
        """Wait for a command's shell to exit. `shown` stands for its text in judging taint."""
        seconds = self.turn.core.shared(Backends).settings.seconds_for(timeout)
        shown = shown or running.command.text
        try:
            in_time = await wait_for(running.exited, seconds)
            if in_time:
                await wait_for(running.closed, 0.5)
            else:
                await running.stop()
        except asyncio.CancelledError:
            await running.stop()
            text = running.output.take()
            # An interruption carries no taint, so it must carry no outside text.
            raise Interrupted("" if await self.taint_in(shown, text) else text) from None
        text = running.output.take().rstrip("\n")
        if running.directory == "":
            await self.move_to("")
            raise ToolError(f"Not run: the directory {self.directory} is gone. Try again.")
        if not in_time:
            ending = f"[Stopped after {seconds:g} s. Give a longer timeout, or use background.]"
        elif running.code is None:
            ending = "[The shell was lost before it gave an exit code.]"
        else:
            ending = f"[Exit code {running.code}.]" if running.code else ""
        taint = await self.taint_in(shown, text)
        return Output("\n".join(filter(None, (text, ending))), failed=bool(ending), taint=taint)

    async def move_to(self, directory: str) -> None:
        async with self.turn.core.db.write() as tx:
            await tx.run(
                "INSERT OR REPLACE INTO working_directories VALUES (?, ?, ?, ?)",
                *(self.turn.journal.conversation, self.name, _start(self.turn, self.name)),
                directory,
            )

    def _shell_reach(self) -> Reach:
        if self.reach is None:
            raise ToolError("There is no sandbox here, so only the owner can run commands.")
        return self.reach


async def file_at(turn: Turn, path: str, backend: str = "") -> File:
    return await (await Desk.of(turn, backend)).file(path)


def choices(turn: Turn) -> list[str]:
    """The backends that a call may name."""
    backends = turn.core.shared(Backends)
    if turn.role is not Role.OWNER:
        return []
    sandbox = [SANDBOX] if backends.may_have_sandbox else []
    return list(
        dict.fromkeys([LOCAL, *sandbox, backends.settings.backend, *backends.settings.backends])
    )


async def _choose(turn: Turn, backends: Backends, asked: str) -> str | None:
    settings, owner = backends.settings, turn.role is Role.OWNER
    if owner and asked and asked not in (*choices(turn), SANDBOX):
        raise ToolError(f"There is no backend {asked!r}. Use one of {', '.join(choices(turn))}.")
    if not owner and asked not in ("", SANDBOX):
        raise ToolError("Only the owner may choose a backend. Leave `backend` out.")
    name = asked or (settings.backend if owner and turn.direct else SANDBOX)
    if name != SANDBOX:
        return name
    if await backends.has_sandbox(turn.scopes.own):
        return settings.sandbox
    # In a room the host always asks first. Anywhere else it must never stand in for a sandbox.
    return LOCAL if owner and not asked and not turn.direct else None


def _start(turn: Turn, name: str) -> str:
    return (turn.origin.directory or "") if name == LOCAL else ""

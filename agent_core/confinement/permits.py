"""Works out how a command is to run, and what the person must allow for that."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from agent_core.calls import rules_just_approved, standing_of
from agent_core.checkpoints.service import Checkpoints
from agent_core.confinement import effects, risks
from agent_core.confinement.marks import marks_of
from agent_core.confinement.places import Places
from agent_core.confinement.service import Confinement, Mechanism, Mode, Placement
from agent_core.confinement.shell_syntax import Script, parse_code, parse_shell
from agent_core.confinement.supervisor.marks import NEWEST, Mark, digest
from agent_core.policy import FOLDER, OPERATOR, Effect, Intent, Reach, Standing
from agent_core.tool import ToolError
from agent_core.turn import Turn
from memory.marks import newest_mark

CONTENT = "content:"
"""As a grant, `content:NUMBER:COMMAND` lets that command run the files marked up to then."""
CONFINED_BY = "confined-by:"
"""As a ref, `confined-by:DIGEST:PATH` says that this command came upon that marked file."""
NEEDS_OPERATOR = "needs-operator:"
"""As a ref, the command with this digest was stopped by what only an operator's may do."""
_UNGUARDED = "it runs with your full powers, so it could read my keys or change my rules"
_NO_CHECKPOINT = (
    "it deletes or overwrites what I cannot checkpoint, so /undo could not bring it back"
)


@dataclass(frozen=True)
class Request:
    text: str
    subject: str = ""
    """What a grant names, if not the text."""
    is_code: bool = False
    host: bool = False
    writable: str = ""

    @property
    def shown(self) -> str:
        return self.subject or self.text

    @property
    def digest(self) -> str:
        return digest(self.shown.encode(errors="replace")).hex()

    @property
    def kind(self) -> str:
        return "code" if self.is_code else "command"

    def parse(self, directory: str, home: str) -> Script:
        """Blocks."""
        return (parse_code if self.is_code else parse_shell)(self.text, directory, home)


@dataclass(frozen=True)
class Permit:
    intent: Intent
    placement: Placement


@dataclass(frozen=True)
class _Facts:
    """What is known of a command before it is decided."""

    request: Request
    rule: str
    """The grant for exactly this command."""
    script: Script
    directory: str
    folders: tuple[str, ...]
    standing: Standing
    places: Places
    mechanism: Mechanism | None
    operators: tuple[str, ...]
    """The programs that make it an operator's, or its whole text."""

    @property
    def bare(self) -> bool:
        return not effects.SOCKET_CLIENTS.issuperset(self.operators)

    @property
    def observed(self) -> bool:
        return self.mechanism is Mechanism.LANDLOCK and not self.bare

    @property
    def has_whole_tool(self) -> bool:
        return (
            f"tool:{'execute_code' if self.request.is_code else 'terminal'}" in self.standing.grants
        )


class Permits:
    """For one turn's commands on this machine."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._scope = turn.scopes.own
        self._confinement = turn.core.shared(Confinement)
        self._marks = marks_of(turn.core)
        self.places = self._confinement.places(self._scope)

    async def working_folders(self, chosen: str) -> tuple[str, ...]:
        """Where outside text may write. The model's choice counts only from before it arrived."""
        grants = (await standing_of(self._turn)).grants
        granted = [rule.removeprefix(FOLDER) for rule in grants if rule.startswith(FOLDER)]
        implied = filter(None, (self._turn.origin.directory, chosen))
        return await asyncio.to_thread(self.places.working_folders, implied, granted)

    async def on_the_host(self, request: Request, rule: str, directory: str, chosen: str) -> Permit:
        standing = await standing_of(self._turn)
        directory = str(Path(self.places.workspace, directory))
        mechanism = await self._confinement.mechanism()
        script = await asyncio.to_thread(request.parse, directory, self.places.user)
        operators = await asyncio.to_thread(self._operators, request, script, standing, mechanism)
        folders = await self.working_folders(chosen)
        facts = _Facts(
            request, rule, script, directory, folders, standing, self.places, mechanism, operators
        )
        approved = NEWEST if facts.has_whole_tool else self._approved_marks(facts)
        marks = await self._marks_met(facts)
        unapproved = [m for m in marks if m.number > approved and m.command != request.digest]
        granted = facts.has_whole_tool or facts.rule in standing.grants
        wants_host = (
            request.host or operators or (granted and (standing.unattended or not unapproved))
        )
        source = standing.taint or next((mark.description for mark in marks), "")
        if mechanism and (standing.taint or unapproved) and not wants_host:
            return await self._confined(facts, source)
        return await self._host(facts, source, approved, unapproved)

    async def in_a_sandbox(self, request: Request, directory: str, *, networked: bool) -> Permit:
        """One that has the workspace mounted, and nothing else of this machine's."""
        workspace, standing = self.places.workspace, await standing_of(self._turn)
        script = await asyncio.to_thread(request.parse, str(Path(workspace, directory)), workspace)
        marks = await self._marks_named(script, within=workspace)
        source = standing.taint or next((mark.description for mark in marks), "")
        if networked and not source:
            source = effects.download_in(script, request.text, standing.trusted_hosts)
        caution = await self._loss(request, script, (workspace,))
        if networked:
            caution = caution or await asyncio.to_thread(risks.harm_on_the_host, request.text)
        reach = Reach.HOST if networked else Reach.SANDBOX
        intent = Intent(Effect.EXECUTE, reach, caution=caution, changes=(workspace,))
        return Permit(
            intent, Placement(Mode.BARE, self.places, request.digest, source, changes=(workspace,))
        )

    async def _confined(self, facts: _Facts, source: str) -> Permit:
        request, folders = facts.request, facts.folders
        needs, cautions = [], []
        if request.writable and (more := await asyncio.to_thread(self._writable, facts)):
            folders += (more,)
            needs.append(FOLDER + more)
            cautions.append(f"it wants to write in {more}, and {source} may be steering me")
        if loss := await self._loss(request, facts.script, folders):
            needs.append(f"confined:{request.shown}")
            cautions.append(loss)
        intent = Intent(
            Effect.EXECUTE,
            Reach.HOST,
            needs=tuple(needs) or (f"confined:{request.shown}",),
            caution=" and ".join(cautions),
            changes=folders,
            contained=True,
        )
        return Permit(
            intent, Placement(Mode.CONFINED, self.places, request.digest, source, folders, folders)
        )

    async def _host(
        self, facts: _Facts, source: str, approved: int, unapproved: list[Mark]
    ) -> Permit:
        request, standing = facts.request, facts.standing
        cautions = [await self._harm(facts)]
        if unapproved:
            cautions.append(f"it uses {unapproved[0].description}")
        needs = [facts.rule] if standing.taint or not standing.direct or any(cautions) else []
        newest = await newest_mark(self._turn.core.db)
        if unapproved or (needs and newest and facts.rule not in standing.grants):
            needs.append(f"{CONTENT}{newest}:{request.shown}")
        # A grant for this very command has shown the programs in it.
        unshown = [
            p for p in facts.operators if p == request.shown or facts.rule not in standing.grants
        ]
        if lacking := [OPERATOR + p for p in unshown if OPERATOR + p not in standing.grants]:
            needs += lacking
            cautions.append(_UNGUARDED)
        changes = await asyncio.to_thread(effects.changed_by, facts.script, facts.directory)
        if not facts.observed:
            source = source or effects.download_in(
                facts.script, request.text, standing.trusted_hosts
            )
        intent = Intent(
            Effect.EXECUTE,
            Reach.HOST,
            needs=tuple(needs) or (facts.rule,),
            caution=" and ".join(filter(None, cautions)),
            changes=changes,
        )
        placement = Placement(
            Mode.BARE if facts.bare else Mode.HOST,
            self.places,
            request.digest,
            source,
            facts.folders,
            changes,
            approved,
            opens_sockets=bool(facts.operators),
            trusted_hosts=standing.trusted_hosts,
        )
        return Permit(intent, placement)

    def _operators(
        self, request: Request, script: Script, standing: Standing, mechanism: Mechanism | None
    ) -> tuple[str, ...]:
        """Whatever else it does that only an operator may makes the question about all of it."""
        programs = tuple(effects.operators_in(script))
        unguarded = not mechanism or not effects.SOCKET_CLIENTS.issuperset(programs)
        written = effects.written_by(script)
        hidden = any(map(self.places.is_hidden, script.paths))
        if hidden or risks.mentions_keryx(request.text) or any(map(self.places.is_keryxs, written)):
            return (request.shown,) if unguarded else programs
        was_stopped = request.host and NEEDS_OPERATOR + request.digest in self._turn.journal.refs
        runs_later = mechanism and any(map(self.places.runs_later, written))
        if (
            was_stopped
            or (runs_later and not unguarded)
            or OPERATOR + request.shown in standing.grants
        ):
            return (request.shown,)
        return programs

    def _approved_marks(self, facts: _Facts) -> int:
        rules = (*facts.standing.grants, *rules_just_approved(self._turn.journal))
        parts = (r.removeprefix(CONTENT).partition(":") for r in rules if r.startswith(CONTENT))
        numbers = (n for n, _, text in parts if text == facts.request.shown and n.isdecimal())
        return max(map(int, numbers), default=-1)

    async def _marks_met(self, facts: _Facts) -> list[Mark]:
        """Those that it is known to need. A supervisor deals with the rest as they are opened."""
        if not facts.observed:
            return await self._marks_named(facts.script)
        prefix = f"{CONFINED_BY}{facts.request.digest}:"
        met = (
            ref.removeprefix(prefix) for ref in self._turn.journal.refs if ref.startswith(prefix)
        )
        return await self._marks.find(self._scope, [*effects.run_by(facts.script), *met])

    async def _marks_named(self, script: Script, within: str = "") -> list[Mark]:
        folders = await asyncio.to_thread(effects.folders_read_by, script)
        return [
            *await self._marks.find(self._scope, _inside(script.paths, within)),
            *await self._marks.find_under(self._scope, _inside(folders, within)),
        ]

    def _writable(self, facts: _Facts) -> str:
        """The folder that it asks for, unless it has it already."""
        named = facts.request.writable
        named = self.places.user + named[1:] if named.split("/")[0] == "~" else named
        folder = os.path.realpath(Path(facts.directory, named))
        if not self.places.may_work_in(folder, approved=True):
            raise ToolError(f"A confined command can never write in {folder}. Name another folder.")
        return "" if _inside((folder,), *facts.folders) else folder

    async def _harm(self, facts: _Facts) -> str:
        request, script = facts.request, facts.script
        harm = await asyncio.to_thread(risks.harm_on_the_host, request.text)
        if not harm and await asyncio.to_thread(effects.runs_a_download, script):
            harm = risks.RUNS_A_DOWNLOAD
        return harm or await self._loss(request, script, None)

    async def _loss(self, request: Request, script: Script, bounds: tuple[str, ...] | None) -> str:
        """Why it could lose files for good. `bounds` hold all that it can change, if known."""
        if history := await asyncio.to_thread(risks.loss_of_history, request.text):
            return history
        in_bulk = await asyncio.to_thread(risks.loss_of_files, request.text)
        at_risk = await asyncio.to_thread(effects.destroyed_by, script)
        if bounds is not None:
            at_risk = _inside(at_risk, *bounds)
        if in_bulk and not effects.names_its_targets(script):
            if bounds is None:
                return in_bulk
            at_risk = bounds
        if not at_risk or await self._turn.core.shared(Checkpoints).covers(at_risk, self._scope):
            return ""
        return f"{in_bulk}, beyond what /undo can bring back" if in_bulk else _NO_CHECKPOINT


def _inside(paths: tuple[str, ...], *folders: str) -> tuple[str, ...]:
    starts = tuple(f"{folder}/" for folder in folders)
    return tuple(path for path in paths if f"{path}/".startswith(starts))

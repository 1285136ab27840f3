"""Starts commands on this machine under the best mechanism that works here."""

import asyncio
import marshal
import os
import secrets
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

import structlog

from agent_core.confinement import wrappers
from agent_core.confinement.marks import marks_of
from agent_core.confinement.places import Places, public_paths
from agent_core.confinement.settings import ConfinementSettings
from agent_core.confinement.supervisor.plan import CONFINED_BY, Plan
from agent_core.confinement.traces import Trace, feeding_of, spares_of
from agent_core.core import Core
from config.catalogues import ENGLISH
from config.changes import Change
from config.errors import KeryxError
from config.plugins import lazy
from config.translation import translate
from memory.scopes import OWNER_SCOPE

log = structlog.get_logger()
_compiled_filter = lazy("agent_core.confinement.seccomp:compiled_filter")
SUPERVISOR = (
    *(sys.executable, "-IS", "-c"),
    "import sys; sys.path.append(sys.argv[1]); "
    "from agent_core.confinement.supervisor.main import main; main()",
    str(Path(__file__).parents[2]),
)
"""It takes `Launch.order` from its input."""
_TRIAL = 'echo . > "$1" && rm "$1" && ! (: < "$2") 2>/dev/null && echo works'
_TRIAL_SECONDS = 20


class Mechanism(StrEnum):
    LANDLOCK = "landlock"
    """With a supervisor, the only one that observes."""
    BUBBLEWRAP = "bubblewrap"
    SEATBELT = "seatbelt"


class Mode(StrEnum):
    CONFINED = "confined"
    HOST = "host"
    """All that the person can do, but for Keryx's own files and the ways around that."""
    BARE = "bare"
    """An operator's command, or one that its backend confines."""


@dataclass(frozen=True)
class Placement:
    """How one command is to run."""

    mode: Mode
    places: Places
    command: str = ""
    """A digest of its text."""
    source: str = ""
    """The outside text that it runs under, or is known to take in."""
    folders: tuple[str, ...] = ()
    """Where it may write while it is confined."""
    changes: tuple[str, ...] = ()
    """Where to look for its files, if nothing observes it."""
    works_in: str = ""
    """The directory of its last step, as with `git -C`."""
    granted: bool = False
    unattended: bool = False
    """It was meant for the host, and may have no checkpoint. Confined, it changes nothing."""
    approved_marks: int = 0
    opens_sockets: bool = False
    trusted_hosts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Launch:
    placement: Placement
    trace: Trace
    wrapper: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)
    observed: bool = False
    """A supervisor starts it."""

    def order(self, argv: Sequence[str]) -> bytes:
        order = marshal.dumps((str(self.trace.path), self.placement.places.workspace, [*argv]))
        return len(order).to_bytes(4) + order

    @property
    def confined(self) -> bool:
        """From its start, or since it read a marked file."""
        return self.placement.mode is Mode.CONFINED or bool(self.trace.logged(CONFINED_BY))


class Confinement:
    """Reach it with `core.shared(Confinement)`."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._marks = marks_of(core)
        self._choosing: asyncio.Task[Mechanism | None] | None = None
        self._ending: set[asyncio.Task[None]] = set()
        self.problems: dict[Mechanism, str] = {}
        """Why each that was tried does not work."""

    def places(self, scope: str) -> Places:
        config = self._core.config
        settings = (config.read(s) for s in self._core.plugins.sections if s.table == "backup")
        backups = Path(next((vars(each)["folder"] for each in settings), config.home.backups))
        return Places(config, scope, config.home.root / backups.expanduser())

    async def reconfigure(self, change: Change) -> None:
        if change.touches(ConfinementSettings):
            self._choosing, self.problems = None, {}

    async def mechanism(self) -> Mechanism | None:
        self._choosing = self._choosing or asyncio.create_task(self._choose())
        return await asyncio.shield(self._choosing)

    async def launch(self, placement: Placement) -> Launch:
        """Pass it to `ended` when its command has."""
        mechanism = None if placement.mode is Mode.BARE else await self.mechanism()
        return await self._launch(placement, mechanism)

    def ended(self, launch: Launch) -> None:
        task = asyncio.create_task(self._settle(launch.trace))
        self._ending.add(task)
        task.add_done_callback(self._ending.discard)

    async def aclose(self) -> None:
        await asyncio.gather(*filter(None, [self._choosing]), return_exceptions=True)
        await asyncio.gather(*self._ending)

    async def _launch(self, placement: Placement, mechanism: Mechanism | None) -> Launch:
        marks = await self._marks.reader_arguments(placement.places.scope)
        path = self._marks.traces / secrets.token_hex(12)
        return await asyncio.to_thread(self._prepare, placement, mechanism, path, marks)

    def _prepare(
        self, placement: Placement, mechanism: Mechanism | None, path: Path, marks: object
    ) -> Launch:
        places, confined = placement.places, placement.mode is Mode.CONFINED
        for folder in (places.workspace, places.scratch):
            Path(folder).mkdir(parents=True, exist_ok=True)
        variables = _private_caches(places.scratch) if confined else {}
        sockets = () if placement.opens_sockets else places.closed_sockets()
        source = translate(placement.source, ENGLISH)  # `marshal` takes only a plain `str`.
        header = (path, places.scope, "" if confined else placement.command, source)
        if mechanism is Mechanism.LANDLOCK:
            program, syscalls = _compiled_filter()
            plan = Plan(
                command=placement.command,
                source=source,
                confined=confined,
                host_rules=places.host_rules,
                confined_rules=places.confined_rules(
                    placement.folders, frozen=placement.unattended
                ),
                closed_sockets=sockets,
                trusted_hosts=placement.trusted_hosts,
                public=public_paths(),
                granted=placement.granted,
                approved_marks=placement.approved_marks,
                marks=marks,
                pending=str(self._marks.pending),
                spares=str(spares_of(path)),
                fed=str(feeding_of(path)),
                unattended=placement.unattended,
                filter=program,
                syscalls=syscalls,
            )
            trace = Trace.create(*header, placement.changes, vars(plan))
            return Launch(placement, trace, (), variables, observed=True)
        wrapper: list[str] = []
        if mechanism:
            rules = places.confined_rules(placement.folders) if confined else places.host_rules
            wrap = wrappers.bubblewrap if mechanism is Mechanism.BUBBLEWRAP else wrappers.seatbelt
            wrapper = wrap(rules, sockets, confined=confined)
        trace = Trace.create(*header, (*placement.changes, places.scratch), {})
        return Launch(placement, trace, tuple(wrapper), variables)

    async def _settle(self, trace: Trace) -> None:
        try:
            await asyncio.to_thread(trace.refresh)
            await asyncio.to_thread(trace.close)
            for _ in range(10):  # Its supervisor ends a moment after its output does.
                await asyncio.sleep(0.01)
                await self._marks.settle()
                if not await asyncio.to_thread(trace.path.exists):
                    return
        except (KeryxError, OSError) as error:  # The trace stays, and is read again.
            log.warning("a command's files are not marked yet", reason=str(error))

    async def _choose(self) -> Mechanism | None:
        wanted = self._core.config.read(ConfinementSettings).mechanism
        if wanted == "none":
            return None
        usual = [Mechanism.LANDLOCK, Mechanism.BUBBLEWRAP]
        usual = [Mechanism.SEATBELT] if sys.platform == "darwin" else usual
        for mechanism in usual if wanted == "auto" else [Mechanism(wanted)]:
            try:
                problem = await self._trial(mechanism)
            except (KeryxError, OSError, RuntimeError) as error:  # The last is pyseccomp's.
                problem = str(error) or "It gave no answer."
            if not problem:
                return mechanism
            self.problems[mechanism] = problem
        log.warning("commands cannot be confined", **self.problems, fix="Run `keryx doctor`.")
        return None

    async def _trial(self, mechanism: Mechanism) -> str:
        """What went wrong with a confined command that writes a file and is refused another."""
        path = self._core.config.environ.get("PATH", os.defpath)
        if mechanism is Mechanism.BUBBLEWRAP and not shutil.which("bwrap", path=path):
            return "It is not installed."
        places = await asyncio.to_thread(self.places, OWNER_SCOPE)
        launch = await self._launch(Placement(Mode.CONFINED, places), mechanism)
        files = (f"{places.scratch}/{launch.trace.path.stem}", str(self._core.config.home.database))
        argv = (*launch.wrapper, "sh", "-c", _TRIAL, "sh", *files)
        try:
            process = await asyncio.create_subprocess_exec(
                *(SUPERVISOR if launch.observed else argv),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                env={"PATH": f"{path}:{os.defpath}"},
            )
            ending = process.communicate(launch.order(argv) if launch.observed else b"")
            said = (await asyncio.wait_for(ending, _TRIAL_SECONDS))[0].strip()
        finally:
            self.ended(launch)
        last = said.decode(errors="replace").rpartition("\n")[2]
        return "" if said == b"works" else last or "It did not hold a command."


def _private_caches(scratch: str) -> dict[str, str]:
    """The usual ones are read-only. One in the project would be marked, and taint later work."""
    cache = f"{scratch}/cache"
    return {
        "TMPDIR": scratch,
        "XDG_CACHE_HOME": cache,
        "npm_config_cache": f"{cache}/npm",
        "MYPY_CACHE_DIR": f"{cache}/mypy",
        "RUFF_CACHE_DIR": f"{cache}/ruff",
        "PYTEST_ADDOPTS": f"-o 'cache_dir={cache}/pytest'",
        "PYTHONDONTWRITEBYTECODE": "1",
    }

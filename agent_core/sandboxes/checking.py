"""Runs a command in each backend that is in use, for `keryx doctor`."""

from agent_core.confinement.service import Confinement
from agent_core.core import Core
from agent_core.sandboxes.backends import LOCAL, SANDBOX, Backends, Key
from agent_core.sandboxes.settings import TerminalSettings
from config.errors import KeryxError
from memory.people.people import has_members
from memory.scopes import OWNER_SCOPE

_SECONDS = 60
_FIX = (
    "Use Linux 5.14 or later with libseccomp2, and `landlock` in /sys/kernel/security/lsm. Under a "
    "system unit from 0.1.0, run `keryx gateway install --system` again. Or install bubblewrap."
)


async def check(core: Core) -> str | None:
    backends, tried = core.shared(Backends), []
    settings = backends.settings
    if mechanism := await _confinement(core):
        tried.append(f"confined by {mechanism}")
    if settings.sandbox != "none" and await _sandbox_is_wanted(core, settings):
        if problem := await backends.sandbox_problem(OWNER_SCOPE):
            raise KeryxError(problem, fix="Or set it to `none`, which gives members no shell.")
        tried.append(settings.sandbox)
    for name in dict.fromkeys([settings.backend, *settings.backends]):
        if name not in (LOCAL, SANDBOX):
            if said := await backends.trial(Key(name, OWNER_SCOPE), _SECONDS):
                raise KeryxError(f"The backend {name} runs no command. {said}")
            tried.append(name)
    return ", ".join(tried) or None


async def _confinement(core: Core) -> str | None:
    confinement = core.shared(Confinement)
    if (mechanism := await confinement.mechanism()) or not confinement.problems:
        return mechanism
    causes = " ".join(f"{name}: {problem}" for name, problem in confinement.problems.items())
    raise KeryxError(
        "Commands cannot be confined, so each one asks once outside text has come in, and nothing "
        f"keeps them from Keryx's keys. {causes}",
        fix=_FIX,
    )


async def _sandbox_is_wanted(core: Core, settings: TerminalSettings) -> bool:
    return bool(
        settings.backend == SANDBOX
        or "sandbox" in core.config.found(TerminalSettings)
        or await has_members(core.db)
    )

"""`keryx gateway install`: checks that the service will work, writes it, and starts it."""

import os
import pwd
import sys
from dataclasses import replace
from pathlib import Path

from agent_core.models.providers import default_model
from config.editing import save_variables
from config.errors import KeryxError, SetupError
from config.general import General
from config.home import Home
from config.plugins import check_settings
from config.proxies import given_environ
from config.settings import Config
from gateway.console.output import require_yes
from gateway.console.settings import only_in_the_environment
from gateway.service import service_of, service_to_install
from gateway.service.contract import Service, Target
from gateway.service.detached import Detached
from gateway.service.launchd import Launchd
from gateway.service.systemd import Systemd
from gateway.service.units import system_unit, user_unit

_NO_MANAGER = (
    "`keryx gateway start` runs it in the background. On WSL2, put `systemd=true` under [boot] "
    "in /etc/wsl.conf; docs/deploy.md covers Termux and containers."
)


async def install(target: Target, *, ask: bool, only_print: bool = False) -> None:
    service, config = await service_to_install(target), Config(target.home, given_environ())
    drain = config.read(General).drain_seconds
    text = service.text(drain) if isinstance(service, Launchd) else user_unit(target, drain)
    if only_print:
        print(text, end="")
        return
    if service is None:
        raise KeryxError("This machine runs neither systemd nor launchd.", fix=_NO_MANAGER)
    if variables := only_in_the_environment(config):
        if ask:
            require_yes(
                f"A service does not see this shell's {', '.join(variables)}. Copy to .env?"
            )
        save_variables(target.home, variables)
    await _replace(target, service, text)


async def install_for_the_system(target: Target, name: str | None, *, only_print: bool) -> None:
    name = name or os.environ.get("SUDO_USER")
    try:
        user = pwd.getpwnam(name) if name else pwd.getpwuid(os.getuid())
    except KeyError:
        raise KeryxError(f"There is no user {name}.", fix="Check --user.") from None
    if user.pw_uid == 0:
        raise KeryxError("The service must not run as root.", fix="Name a user with --user.")
    if not os.environ.get("KERYX_HOME"):
        target = replace(target, base=Home(Path(user.pw_dir, ".keryx")))
    models = Path(user.pw_dir, ".cache", "huggingface")
    drain = Config(target.home, {}).read(General).drain_seconds
    text = system_unit(target, drain, user.pw_name, models)
    if only_print:
        print(text, end="")
        return
    if os.geteuid():
        words = " ".join(target.command("gateway", "install", "--system"))
        raise KeryxError(
            "A system unit takes root.", fix=f"Run `sudo KERYX_HOME={target.base.root} {words}`."
        )
    if not await Systemd.is_running():
        raise KeryxError("This machine does not run systemd.", fix=_NO_MANAGER)
    if Systemd.installed(target, Path(user.pw_dir, ".config", "systemd", "user")):
        raise KeryxError("It has a user unit.", fix="First run `keryx gateway uninstall` as them.")
    _require_settings(target)
    _make_folders(user, models.parent, models)
    await _replace(target, Systemd.new(target, system=True), text)


def _make_folders(user: pwd.struct_passwd, *folders: Path) -> None:
    for folder in folders:
        if not folder.exists():
            folder.mkdir(mode=0o700)
            os.chown(folder, user.pw_uid, user.pw_gid)


def _require_settings(target: Target) -> None:
    """As the service will see them: with none of this shell's variables."""
    check_settings(config := Config(target.home, {}))
    if not (config.read(General).model or default_model(config)):
        raise SetupError(f"{target.home.root} names no model.", fix="Run `keryx setup` first.")


async def _replace(target: Target, service: Systemd | Launchd, text: str) -> None:
    _require_settings(target)
    old = service_of(target)
    if not isinstance(old, Detached) and old != service:
        raise KeryxError(f"It has {old.description}.", fix="First run `keryx gateway uninstall`.")
    await service.install(text)
    if isinstance(old, Detached):
        await old.stop()
    await service.restart()
    print(f"Installed and started {service.description}.")
    await tell_problems(service)


async def tell_problems(service: Service) -> None:
    for problem in await service.problems():
        print(problem, file=sys.stderr)

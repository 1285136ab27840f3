"""Runs `keryx backup` and `keryx sync` on their schedules, each in a process of its own."""

import asyncio
import hashlib
import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import structlog
from pydantic import AfterValidator, Field, SecretStr
from pydantic_settings import SettingsConfigDict

from agent_core.core import Core
from config.codec import decode, encode
from config.errors import KeryxError
from config.plugins import Plugin, lazy
from config.settings import Config, Section
from config.text import well_formed
from config.translation import _, join
from config.zones import zone_for
from connectors.contract import Kind
from connectors.markdown import escape_markdown
from gateway.features.contract import HostedFeature
from gateway.features.cron.phrases import parse_schedule
from gateway.features.cron.schedule import Once
from gateway.forgetting.wipe import SCRUB_OWED, is_wipe_owed
from gateway.outbound.outbox import Reply
from gateway.service.subcommands import output_of, run_subcommand
from memory.db.cursors import delete_cursor, read_cursor, save_cursor
from memory.db.database import Reader

log = structlog.get_logger()
_LONGEST_SLEEP_SECONDS = 600  # Timers stand still while a machine is suspended.
_SETTLING_SECONDS = 60  # A program that ends sooner would only cut its backup off.
_WEEK = 7 * 24 * 3600
_DAILY = "0 3 * * *"  # In words, it would cost each start 30 ms.
_OFF = "off"
_LEFT_OUT = "chore:backup:left-out"
_NAMED = 5
_target_of = lazy("gateway.service.contract:target_of")


def _recurring(words: str) -> str:
    if words.strip().lower() == _OFF:
        return _OFF
    try:
        if not isinstance(parse_schedule(words, "UTC", time.time()).rule, Once):
            return words
    except KeryxError as error:
        raise ValueError(error.cause.rstrip(".")) from None
    raise ValueError("it must repeat, as “every day at 3am” does")


Recurring = Annotated[str, AfterValidator(_recurring)]


class BackupSettings(Section):
    table = "backup"
    model_config = SettingsConfigDict(env_prefix="KERYX_BACKUP_")

    schedule: Recurring = Field(_DAILY, description="When the home is backed up, or `off`.")
    folder: Path = Field(Path("backups"), description="Where they go; relative, from the home.")
    keep: int = Field(7, ge=1, description="How many of the newest stay in that folder.")
    passphrase: SecretStr | None = Field(None, description="Encrypts every backup.")


class SyncSettings(Section):
    table = "sync"
    model_config = SettingsConfigDict(env_prefix="KERYX_SYNC_")

    remote: str | None = Field(None, description="The git repository; keep it private.")
    branch: str = Field("main", pattern=r"^\w[\w./-]*$", description="Its branch.")
    schedule: Recurring | None = Field(None, description="Such as `every 30 minutes`.")


@dataclass(frozen=True)
class LastRun:
    at: float = 0
    error: str = ""


def schedules(config: Config) -> dict[str, str]:
    """By subcommand."""
    backup = config.read(BackupSettings).schedule if _chosen(config, "backup") else _DAILY
    sync = config.read(SyncSettings).schedule if config.has(SyncSettings, "schedule") else None
    planned = {"backup": backup, "sync": sync}
    return {command: words for command, words in planned.items() if words and words != _OFF}


def _chosen(config: Config, command: str) -> bool:
    return command != "backup" or "schedule" in config.found(BackupSettings)


def backup_folder(config: Config) -> Path:
    return config.home.root / config.read(BackupSettings).folder.expanduser()


async def scrub_backups(core: Core) -> str:
    """Take what was forgotten out of the kept backups. Returns why that failed, if it did."""
    if not (owed := await read_cursor(core.db, SCRUB_OWED)):
        return ""
    if await asyncio.to_thread(_may_have_backups, core.config) and (
        error := await run_subcommand(core.config, "backup", "--scrub")
    ):
        log.error("backups not scrubbed", error=error)
        return error
    async with core.db.write() as tx:
        if not await is_wipe_owed(tx):  # Until then, each new copy may hold traces.
            await delete_cursor(tx, SCRUB_OWED, if_at=owed)
    return ""


def _may_have_backups(config: Config) -> bool:
    in_another_home = _target_of(config.home, config.environ).base != config.home
    return in_another_home or config.home.backups.exists() or backup_folder(config).exists()


def _cursor(command: str) -> str:
    return f"chore:{command}"


async def last_run(db: Reader, command: str) -> LastRun:
    return decode(LastRun, await read_cursor(db, _cursor(command)) or "{}")


class ScheduledCommands(HostedFeature):
    serves_with = (BackupSettings, SyncSettings)

    @property
    def _schedules(self) -> dict[str, str]:
        planned = schedules(self._host.config).items()
        return {c: words for c, words in planned if self._host.is_daemon or c == "backup"}

    async def next_work(self) -> float | None:
        """A sleeping host is not woken for the default backup, which waits for its next start."""
        config, now = self._host.config, self._host.clock.now()
        dues = [(await self._due(command), command) for command in self._schedules]
        return min(
            (due for due, command in dues if due <= now or _chosen(config, command)), default=None
        )

    async def serve(self) -> None:
        config, clock = self._host.config, self._host.clock
        await self._start_the_count()
        if not self._host.is_daemon:
            await clock.sleep(_SETTLING_SECONDS)
        while self._schedules:
            due, command = min([(await self._due(command), command) for command in self._schedules])
            if due > clock.now():
                await clock.sleep(min(due - clock.now(), _LONGEST_SLEEP_SECONDS))
            elif command == "backup":
                await self._back_up()
            else:
                await self._record(command, await run_subcommand(config, command))

    async def _back_up(self) -> None:
        printed, error = await output_of(self._host.config, "backup", "--json")
        if not error:  # A plugin may have printed before it.
            await self._tell_left_out(json.loads(printed.splitlines()[-1])["left_out"])
        await self._record("backup", error)
        await scrub_backups(self._host.core)  # One that was cut off, if any.

    async def _tell_left_out(self, problems: list[str]) -> None:
        """Each once, while it lasts. Digests are kept, since a name may later be forgotten."""
        host = self._host
        found = {hashlib.sha256(ascii(line).encode()).hexdigest()[:16]: line for line in problems}
        async with host.db.write() as tx:
            told = set((await read_cursor(tx, _LEFT_OUT) or "").split())
            await save_cursor(tx, _LEFT_OUT, " ".join(found))
            if new := [line for digest, line in found.items() if digest not in told]:
                lines = [f"- {escape_markdown(well_formed(line))}" for line in new[:_NAMED]]
                if len(new) > _NAMED:
                    lines.append(
                        "- "
                        + _("{count:,} more, which `keryx logs` names.").format(
                            count=len(new) - _NAMED
                        )
                    )
                fix = _("Let Keryx's user read them, or move them out of its home.")
                text = join(
                    "\n\n", [_("The backup is made, but lacks files:"), join("\n", lines), fix]
                )
                await host.outbox.tell_owner(tx, Reply(text, Kind.FAILURE))

    async def _start_the_count(self) -> None:
        """A new home has nothing to back up, so the default schedule starts from today."""
        host = self._host
        if not _chosen(host.config, "backup") and not (await last_run(host.db, "backup")).at:
            async with host.db.write() as tx:
                await save_cursor(tx, _cursor("backup"), encode(LastRun(host.clock.now())))

    async def _due(self, command: str) -> float:
        """The first of a chosen one is due at once, so that a fault shows while someone looks."""
        config, now = self._host.config, self._host.clock.now()
        last = (await last_run(self._host.db, command)).at
        if not last and _chosen(config, command):
            return now - 1
        schedule = parse_schedule(self._schedules[command], zone_for(config, None), last or now)
        return schedule.upcoming(last or now, 1)[0]

    async def _record(self, command: str, error: str) -> None:
        host = self._host
        (log.error if error else log.info)(f"scheduled {command}", error=error)
        async with host.db.write() as tx:
            last, now = await last_run(tx, command), host.clock.now()
            await save_cursor(tx, _cursor(command), encode(LastRun(now, error)))
            if error and (not last.error or now // _WEEK != last.at // _WEEK):
                text = _("The scheduled {command} failed. {error}").format(
                    command=command, error=escape_markdown(error)
                )
                await host.outbox.tell_owner(tx, Reply(text, Kind.FAILURE))


async def _check(core: Core) -> str | None:
    for command in (planned := schedules(core.config)):
        if error := (await last_run(core.db, command)).error:
            raise KeryxError(f"The last scheduled {command} failed. {error}")
    chosen = [
        f"{command} {words}" for command, words in planned.items() if _chosen(core.config, command)
    ]
    return ", ".join(chosen) or None


PLUGIN = Plugin(
    "Scheduled backups and git sync",
    ScheduledCommands,
    (BackupSettings, SyncSettings),
    lambda config: bool(schedules(config)),
    check=_check,
)

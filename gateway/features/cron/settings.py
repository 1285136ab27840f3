"""The scheduler's settings, and whose clock a job follows."""

import structlog
from pydantic import Field
from pydantic_settings import SettingsConfigDict
from tzlocal import get_localzone_name

from config.general import General
from config.settings import Config, Section

log = structlog.get_logger()


class CronSettings(Section):
    table = "cron"
    model_config = SettingsConfigDict(env_prefix="KERYX_CRON_")

    parallel_runs: int = Field(
        16, ge=1, description="More runs than this wait. Reminders never do."
    )
    failures_before_pause: int = Field(
        5, ge=1, description="Failed runs in a row that pause a job."
    )
    script_seconds: float = Field(300, gt=0, description="How long a job's script may take.")
    jobs_per_member: int = Field(50, ge=0, description="The owner has no such limit.")


def zone_for(config: Config, chosen: str | None) -> str:
    """The person's own zone, else the configured one, else the host's."""
    try:
        return chosen or config.read(General).timezone or get_localzone_name() or "UTC"
    except (LookupError, ValueError, OSError) as error:
        log.warning("using UTC", reason=str(error), fix="Set KERYX_TIMEZONE.")
        return "UTC"

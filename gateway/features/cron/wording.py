"""What `/cron` and the `cronjob` tool both understand and say."""

from connectors.markdown import escape_markdown
from gateway.features.cron.jobs import Job
from gateway.features.cron.schedule import spoken
from gateway.features.cron.service import Control

SYNONYMS = {"add": "create", "edit": "update", "delete": "remove", "cancel": "remove"}
NO_DAEMON = "The gateway is not running, so no job runs until it is: `keryx gateway start`."
_LISTED = 100


def summary(job: Job) -> str:
    """One line of a listing."""
    if job.schedule is None:
        return f"{job.id}. {job.label}: a webhook, {job.state}"
    zone = job.schedule.zone
    when = f"next {spoken(job.next_run, zone)} ({zone})" if job.next_run else job.state
    return f"{job.id}. {job.label}: {escape_markdown(job.schedule.words)}; {when}"


def listing(jobs: list[Job]) -> str:
    jobs = [job for job in jobs if job.state != "done"]
    lines = [f"Job {summary(job)}" for job in jobs[:_LISTED]]
    if len(jobs) > _LISTED:
        lines.append(f"And {len(jobs) - _LISTED:,} more.")
    return "\n".join(lines) or "There are no jobs here."


def confirmation(control: Control, job: Job) -> str:
    match control:
        case Control.PAUSE:
            return f"Paused {job.label}."
        case Control.RESUME:
            return f"Resumed {summary(job)}."
        case Control.RUN:
            return f"Started {job.label}. Its output goes where it always does."
        case Control.REMOVE:
            return f"Removed {job.label}."

"""A job that is ready to store, and how jobs are shown to people."""

from dataclasses import dataclass, replace

from config.errors import KeryxError
from connectors.markdown import escape_markdown
from gateway.features.cron.audience import NOBODYS, Audience
from gateway.features.cron.jobs import PRIVATE, Job, get_job, save_job
from gateway.features.cron.schedule import spoken
from memory.db.database import Transaction


@dataclass(frozen=True)
class Plan:
    """A job that has been checked and not yet stored."""

    job: Job
    audience: Audience
    retimed: bool = False

    @property
    def rules(self) -> list[str]:
        """All that it may do beyond answering those who can see it being made."""
        options = self.job.options
        elsewhere = [chat.rule for chat in self.audience.chats if chat.scope != self.job.scope]
        return [*options.grants, *[f"script:{options.script}"] * bool(options.script), *elsewhere]

    async def save(self, tx: Transaction) -> "Plan":
        """An edit that leaves the timing alone must not repeat a run that has just started."""
        job, old = self.job, await get_job(tx, self.job.id)
        if job.id and old is None:
            raise KeryxError(f"Job {job.id} has been removed.")
        if old and not self.retimed:
            job = replace(job, enabled=old.enabled, next_run=old.next_run, runs_left=old.runs_left)
        return replace(self, job=await save_job(tx, job))

    def describe(self, now: float) -> str:
        job, options = self.job, self.job.options
        facts = {
            "Name": job.name,
            **_timing(job, now),
            "Script": options.script,
            "Message" if job.is_reminder else "Prompt": job.prompt,
            "Sends to": ", ".join(chat.name for chat in self.audience.chats)
            or "no chat (its output is kept with each run)",
            "Reads": "" if options.verbatim else _readable(self.audience.scope),
            "Skills": ", ".join(options.skills),
            "Model": options.model,
            "Sees the last output of": ", ".join(str(n or "itself") for n in options.context_from),
            "May use without asking": ", ".join(options.grants),
        }
        # Indented, so that a prompt cannot pass for another line of the question.
        lines = (f"{name}: {text}" for name, text in facts.items() if text)
        return "\n".join(line.replace("\n", "\n    ") for line in lines)


def summary(job: Job) -> str:
    """One line of a listing."""
    if job.schedule is None:
        return f"{job.id}. {job.label}: a webhook, {job.state}"
    zone = job.schedule.zone
    when = f"next {spoken(job.next_run, zone)} ({zone})" if job.next_run else job.state
    return f"{job.id}. {job.label}: {escape_markdown(job.schedule.words)}; {when}"


def _timing(job: Job, now: float) -> dict[str, str]:
    if job.schedule is None:
        return {}
    count = min(3, 3 if job.runs_left is None else job.runs_left) * job.enabled
    since = min(now, job.next_run - 1) if job.next_run and job.runs_left == 1 else now
    times = [spoken(moment, job.schedule.zone) for moment in job.schedule.upcoming(since, count)]
    return {
        "When": f"{job.schedule.words} ({job.schedule.zone})",
        "Next": "; ".join(times) or job.state,
    }


def _readable(scope: str) -> str:
    if scope.startswith(NOBODYS):
        return f"only shared records (the grant `{PRIVATE}` adds yours)"
    whose = "the room's" if scope.startswith("room") else "your own"
    return f"{whose} records and shared ones"

"""One prompt of a batch, and the row that it leaves. Both travel to and from Ray's workers."""

from dataclasses import dataclass
from datetime import UTC, datetime

from agent_core.tool import ToolError
from agent_core.training.formats import Json, dumps
from agent_core.training.isolated_run import IsolatedRunner, Rollout
from agent_core.training.prompts import Prompt
from config.errors import KeryxError
from config.secrets import Secrets
from memory.journal.entries import Outcome, Status, ToolResult, TurnEnded
from memory.usage.store import Spent


@dataclass(frozen=True)
class Job:
    index: int
    line: int
    prompt: Prompt
    toolsets: tuple[str, ...]
    tools: tuple[str, ...]
    """Every tool of the batch, so that all rows have the same columns."""
    seconds: float
    format: str

    async def run(self, runner: IsolatedRunner, secrets: Secrets) -> Json:
        try:
            return self.row(
                await runner.roll_out(self.prompt, self.toolsets, self.seconds), secrets
            )
        except (KeryxError, ToolError, OSError) as error:
            return self.failure(secrets.mask(str(error)))

    def failure(self, reason: str) -> Json:
        nothing = Rollout((), TurnEnded(Outcome.FAILED, reason), Spent(0, 0, 0, 0, 0, 0), None)
        return self.row(nothing, Secrets())

    def row(self, rollout: Rollout, secrets: Secrets) -> Json:
        spent, answers = rollout.spent, rollout.answers
        completed = rollout.ending.outcome is not Outcome.FAILED
        stats = {tool: {"count": 0, "success": 0, "failure": 0} for tool in self.tools}
        for result in (record.entry for record in rollout.records):
            if isinstance(result, ToolResult) and result.name in stats:
                stats[result.name]["count"] += 1
                stats[result.name]["success" if result.status is Status.OK else "failure"] += 1
        return {
            "prompt_index": self.index,
            **rollout.trajectory.cleaned(secrets.mask_known).as_format(self.format),
            "completed": completed,
            "partial": bool(answers) and not completed,
            "error": rollout.ending.detail,
            "score": rollout.score,
            "api_calls": len(answers),
            "toolsets_used": list(self.toolsets),
            "tool_stats": stats,
            "tool_error_counts": {tool: counts["failure"] for tool, counts in stats.items()},
            "metadata": {
                "line": self.line,
                "digest": self.prompt.checksum(),
                "fields": dumps(self.prompt.model_extra),
                "timestamp": datetime.now(UTC).isoformat(timespec="seconds"),
                "model": answers[-1].model if answers else "",
                "input_tokens": spent.input_tokens,
                "output_tokens": spent.output_tokens,
                "cost": None if spent.unpriced else spent.cost,
            },
        }

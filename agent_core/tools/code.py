"""`execute_code`: many tool calls for the price of one model turn."""

import asyncio
import json
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from agent_core.confinement.analysis import Request
from agent_core.loop.calls import judge, refusal, run
from agent_core.loop.toolbox import Toolbox
from agent_core.policy import Ask, Deny, Intent
from agent_core.sandboxes.backends import LOCAL
from agent_core.sandboxes.command import LONGEST_FRAME, Running
from agent_core.sandboxes.workplace import Workplace
from agent_core.tool import Arguments, Output, tool
from agent_core.tools.versions import SEEN
from agent_core.turn import Turn
from memory.journal.entries import Status, ToolCall, ToolResult
from memory.journal.store import PRIVATE

Host = Annotated[bool, Field(description="Only when a confined run needed more")]
MOST_CALLS = 500
_NOT_IN_SCRIPTS = ("execute_code", "clarify", "find_tools")


@dataclass
class ScriptCalls:
    """Answers one script's calls."""

    workplace: Workplace
    request: Request
    running: Running
    results: list[ToolResult] = field(default_factory=list)

    _written_clean: bool = field(init=False)

    def __post_init__(self) -> None:
        self._written_clean = not self.turn.journal.taint

    @property
    def turn(self) -> Turn:
        return self.workplace.turn

    async def serve(self) -> None:
        code = self.request.text
        tools = {
            name: list(json.loads(offered.spec.parameters).get("properties", ()))
            for name, offered in (await Toolbox.of(self.turn)).tools.items()
            if name not in _NOT_IN_SCRIPTS
        }
        try:
            await self._send({"code": code, "tools": tools, "longest": LONGEST_FRAME - 100})
            while True:
                result = await self._answer(await self.running.requests.get())
                await self._send([result.status is Status.OK, result.text])
        except ConnectionError:
            return  # The script has ended, and its output says how.

    async def _send(self, value: object) -> None:
        await self.running.write(f"{json.dumps(value)}\n".encode())

    async def _answer(self, request: str) -> ToolResult:
        number = f"script-{self.running.token}-{len(self.results)}"
        try:
            name, arguments = json.loads(request)
            call = ToolCall(number, str(name), json.dumps(arguments))
        except (ValueError, TypeError, RecursionError):
            return ToolResult(number, "", "The call was garbled by other output.", Status.ERROR)
        if len(self.results) >= MOST_CALLS:
            # Only the latest is kept, so that the model hears of it and a loop fills no memory.
            refused = refusal(call, Deny(f"a script may make {MOST_CALLS} calls"))
            self.results[MOST_CALLS:] = [refused]
            return refused
        found = await self.workplace.findings(self.request, self.running)
        await self._carry(call, found.taint, found.refs)
        result = await self._call(call)
        self.results.append(replace(result, text=""))
        await self._carry(call, result.taint, result.refs)
        if result.taint and (launch := self.running.command.launch) and not launch.trace.source:
            await asyncio.to_thread(launch.trace.taint, result.taint)
        return result

    async def _carry(self, call: ToolCall, taint: str | None, refs: Sequence[str]) -> None:
        """In the journal it holds for the next call, and even if the script never finishes."""
        journal = self.turn.journal
        # Outside text cannot steer a script that was written before it came.
        new = [PRIVATE] if PRIVATE in refs and not (self._written_clean or journal.privy) else []
        if call.name == "write_file":
            read = {ref for result in self.results for ref in result.refs if ref.startswith(SEEN)}
            new += sorted(read - journal.refs)
        if new or (taint and not journal.taint):
            await journal.append(ToolResult(call.id, call.name, "", taint=taint, refs=tuple(new)))

    async def _call(self, call: ToolCall) -> ToolResult:
        if call.name in _NOT_IN_SCRIPTS:
            return refusal(call, Deny("a script cannot use that tool"))
        judged = await judge(self.turn, await Toolbox.of(self.turn), call)
        if isinstance(judged, ToolResult):
            return judged
        match judged.decision:
            case Deny() as denial:
                return refusal(call, denial)
            case Ask(reason, rules):
                why = f"{reason}, and a script cannot ask. Make this call outside the script"
                return refusal(call, Deny(why, rules))
        if call.name == "read_file":  # Pages spare a model's context; a script would miscount.
            judged = replace(judged, arguments={**judged.arguments, "whole": True})
        return await run(self.turn, judged, clip=False)


def _request(code: str, host: bool, writable: str) -> Request:
    return Request(code, is_code=True, host=host, writable=writable)


async def _intent(turn: Turn, arguments: Arguments) -> Intent:
    workplace = await Workplace.of(turn, arguments["backend"])
    return await workplace.intent(
        _request(arguments["code"], arguments["host"], arguments["writable"])
    )


@tool(_intent)
async def execute_code(
    turn: Turn,
    code: str,
    timeout: float = 0,
    backend: str = "",
    host: Host = False,
    writable: str = "",
) -> Output:
    """Run a Python script in which your other tools are functions, as in read_file(path="a").
    Each returns its text or raises ToolError. You see only what the script prints.
    """
    workplace, request = await Workplace.of(turn, backend), _request(code, host, writable)
    launcher = await asyncio.to_thread(_launcher, workplace)
    running = await workplace.start(request, launcher=launcher, takes_input=True)
    board = ScriptCalls(workplace, request, running)
    serving = asyncio.create_task(board.serve())
    serving.add_done_callback(lambda task: _give_up(task, running))
    try:
        output = await workplace.finish(request, running, timeout)
    finally:
        serving.cancel()
        await asyncio.wait([serving])
        await running.stop()
    if not serving.cancelled():
        serving.result()
    results = board.results
    # A refusal that the script caught must not pass for success.
    refused = sorted({result.name for result in results if result.status is Status.REFUSED})
    note = f"\n[Some calls were refused: {', '.join(refused)}.]" if refused else ""
    refs = (ref for result in results for ref in result.refs if ":" in ref or ref == PRIVATE)
    return Output(
        (output.text or "[Done, with no output.]") + note,
        output.failed,
        next(filter(None, (output.taint, *(result.taint for result in results))), None),
        tuple(file for result in results for file in result.files),
        tuple(dict.fromkeys((*output.refs, *refs))),
    )


def _give_up(serving: asyncio.Task[None], running: Running) -> None:
    if not serving.cancelled() and serving.exception():
        running.exited.set()


def _launcher(workplace: Workplace) -> str:
    runner = Path(__file__).with_name("script_runner.py").read_text(encoding="utf-8")
    otherwise = shlex.quote(sys.executable) if workplace.name == LOCAL else "python"
    # -P keeps the directory's own json.py out. Before 3.11, only -I does that.
    return (
        f"python=$(command -v python3 || echo {otherwise}); "
        'safe=-P; "$python" -SP -c "" 2>/dev/null || safe=-I; '
        f'"$python" $safe -u -X utf8 -c {shlex.quote(runner)}'
    )

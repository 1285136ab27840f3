"""No service: a daemon in the background, or one that someone started by hand."""

import asyncio
import contextlib
import subprocess
from dataclasses import dataclass

from config.errors import KeryxError
from config.locks import is_held
from config.proxies import given_environ
from gateway.control import DaemonDown, ask_daemon, daemon_status
from gateway.service.contract import Target
from gateway.service.waiting import START_SECONDS, STOP_SECONDS, comes_true


@dataclass(frozen=True)
class Detached:
    target: Target
    description: str = "no service manager, so nothing restarts it after a crash or a reboot"

    async def start(self) -> None:
        home = self.target.home
        if await daemon_status(home):
            return
        process = await asyncio.to_thread(self._spawn)

        async def settled() -> bool:
            return bool(await daemon_status(home)) or process.poll() is not None

        if not (await comes_true(settled, START_SECONDS) and await daemon_status(home)):
            said = (home.run / "daemon.out").read_text(errors="replace").strip().rpartition("\n")[2]
            raise KeryxError(f"The gateway did not start. {said.removeprefix('keryx: ')}")

    async def stop(self) -> None:
        home = self.target.home

        async def stopped() -> bool:
            if await daemon_status(home):  # One that is still starting is asked once it listens.
                with contextlib.suppress(DaemonDown):
                    await ask_daemon(home, "stop")
            return not is_held(home.daemon_lock)

        if not await comes_true(stopped, STOP_SECONDS):
            raise KeryxError("The gateway has not stopped.", fix="`keryx logs` shows why.")

    async def restart(self) -> None:
        """In place, so that it keeps its terminal or its container, and its environment."""
        home = self.target.home
        if (before := await daemon_status(home)) is None:
            await self.start()
            return

        async def back() -> bool:
            now = await daemon_status(home)
            return now is not None and now["started"] != before["started"]

        await ask_daemon(home, "restart")
        if not await comes_true(back, START_SECONDS + before["drain_seconds"]):
            raise KeryxError("The gateway did not come back.", fix="`keryx doctor` says why.")

    async def uninstall(self) -> None:
        raise KeryxError(f"No service is installed for {self.target.home.root}.")

    async def problems(self) -> list[KeryxError]:
        return []

    def _spawn(self) -> subprocess.Popen[bytes]:
        home = self.target.home
        home.create()
        with (home.run / "daemon.out").open("wb") as output:
            return subprocess.Popen(
                self.target.command("gateway", "run", "--quiet"),
                cwd=home.root,
                env={**given_environ(), "KERYX_HOME": str(self.target.base.root)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

"""Folders to work in, and turns that work in them."""

import os
import stat
import subprocess

from agent_core.checkpoints.service import Checkpoints
from tests.fakes.model import calls, says


def tree(folder):
    """All that an undo promises to put back."""
    found = {}
    for path in folder.rglob("*"):
        mode = path.lstat().st_mode
        content = path.read_bytes() if stat.S_ISREG(mode) else None
        found[str(path.relative_to(folder))] = (
            stat.filemode(mode),
            os.fspath(path.readlink()) if stat.S_ISLNK(mode) else content,
        )
    return found


def sh(folder, command):
    """As the person would, outside any turn."""
    identity = {
        f"GIT_{who}_{what}": "a@b.c"
        for who in ("AUTHOR", "COMMITTER")
        for what in ("NAME", "EMAIL")
    }
    environ = {"PATH": os.environ["PATH"], "HOME": str(folder), **identity}
    return subprocess.run(
        ["sh", "-ec", command], cwd=folder, env=environ, check=True, capture_output=True, text=True
    ).stdout


async def turn(world, *steps, user=None):
    """Text stands for a command. Whatever is asked is approved."""
    user = user or world.owner
    steps = [calls("terminal", command=step) if isinstance(step, str) else step for step in steps]
    world.model.script(*steps, says("Done."))
    reply = await user.dm("Go ahead")
    for _ in steps:
        if "Done." not in reply:
            reply = await user.dm("/approve")
    assert "Done." in reply


def checkpoints(world):
    return world.gateway.core.shared(Checkpoints)

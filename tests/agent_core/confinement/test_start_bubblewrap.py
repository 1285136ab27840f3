import os
import socket
import subprocess

import pytest

from agent_core.confinement.supervisor.rules import READ, WRITE
from agent_core.confinement.wrappers import bubblewrap
from tests.needs import need_program


@pytest.mark.parametrize("moment", ["listed", "starting", "running"])
def test_a_command_runs_once_whenever_a_socket_goes_away(tmp_path_factory, moment):
    real, folder = need_program("bwrap", "bubblewrap"), tmp_path_factory.mktemp("s")
    (work := folder / "work").mkdir()
    doomed = (work if moment == "running" else folder) / "s"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(doomed))
        wrapper = bubblewrap({"/": READ, f"{work}/": WRITE}, (), confined=True)
    run, remove = f'{real} "$@"', f"rm -f {doomed}"
    script = f"{run}; {remove}; exit 1" if moment == "running" else f"{remove}; exec {run}"
    (folder / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "bwrap").chmod(0o755)
    if moment == "listed":
        doomed.unlink()

    done = subprocess.run(
        [*wrapper, "sh", "-c", f"echo ran >> {work}/log; exit 1"],
        env={"PATH": f"{folder}:{os.defpath}"},
    )

    assert ((work / "log").read_text(), done.returncode) == ("ran\n", 1)

"""The light sandbox: the host's programs, read-only, around one workspace."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from agent_core.sandboxes.caps import Caps
from agent_core.sandboxes.contract import MOST_PROCESSES, SANDBOX_VARIABLES
from agent_core.sandboxes.local import Wrapped

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_ETC = ("alternatives", "fonts", "group", "ld.so.cache", "localtime", "passwd", "ssl/certs")
_ETC_FOR_A_NETWORK = ("hosts", "nsswitch.conf", "pki/tls/certs", "pki/ca-trust", "resolv.conf")
_PRLIMIT, _CHOOM = Path("/usr/bin/prlimit"), Path("/usr/bin/choom")


class Bubblewrap(Wrapped):
    def wrapper(self) -> Sequence[str]:
        settings, workspace = self.site.settings, str(self.site.workspace)
        python = os.path.realpath(sys.base_prefix)  # So that `execute_code` always has one.
        etc = (*_ETC, *(_ETC_FOR_A_NETWORK if settings.network else ()))
        shown = [*_SYSTEM, *(f"/etc/{name}" for name in etc)]
        if python != "/" and not Path.home().is_relative_to(python):
            shown.append(python)
        argv = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
        argv += ["--share-net"] if settings.network else []
        argv += ["--proc", "/proc", "--dev", "/dev", "--bind", str(self.scratch), "/tmp"]
        # Otherwise these are memory, with no limit.
        argv += ["--bind", str(self.scratch), "/dev/shm", "--remount-ro", "/dev"]
        for path in shown:
            argv += ["--ro-bind-try", path, path]
        sealed = ["--remount-ro", "/"]
        for home in self.files.protected.homes:
            if any(home.is_relative_to(path) for path in shown) and home.exists():
                argv += ["--tmpfs", str(home)]
                sealed += ["--remount-ro", str(home)]
        argv += ["--bind", workspace, workspace, "--chdir", workspace, *sealed]
        # bwrap's own variables stay readable in /proc/1, so they are cleared before it starts.
        variables = [f"HOME={workspace}", *SANDBOX_VARIABLES]
        path = f"PATH={workspace}/.local/bin:/usr/local/bin:/usr/bin:/bin:{python}/bin"
        outside = ["env", "-i", f"PATH={self.site.config.environ.get('PATH', os.defpath)}"]
        return [*outside, *argv, *self._limits(), "/usr/bin/env", path, *variables]

    def _limits(self) -> list[str]:
        if not _PRLIMIT.exists():
            return []
        megabytes = Caps.of(self.site).memory_mb
        memory = [f"--data={megabytes * 2**20}"] if megabytes else []
        # If the machine runs out all the same, the kernel ends these first.
        first = [str(_CHOOM), "-n", "1000", "--"] if _CHOOM.exists() else []
        return [*first, str(_PRLIMIT), f"--nproc={MOST_PROCESSES}", "--core=0", *memory]

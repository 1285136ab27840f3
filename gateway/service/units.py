"""The text of the systemd units. deploy/keryx.service is the system one, for a user of its own."""

import re
import shlex
import sys
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from config.errors import KeryxError
from gateway.service.contract import STOP_MARGIN_SECONDS, Target, search_path

_KEEPING = """\
Type=notify
Restart=always
RestartSec=3
RestartPreventExitStatus=78
SuccessExitStatus=75
WatchdogSec=120
TimeoutStartSec=600
KillMode=mixed
OOMPolicy=continue"""

# It leaves bubblewrap what that needs: see deploy/keryx.service.
_HARDENING = """\
UMask=0077
NoNewPrivileges=yes
CapabilityBoundingSet=
ProtectSystem=strict
PrivateTmp=yes
PrivateDevices=yes
ProtectClock=yes
ProtectControlGroups=yes
ProtectKernelModules=yes
ProtectProc=invisible
RemoveIPC=yes
LockPersonality=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
SystemCallErrorNumber=EPERM
SystemCallFilter=@system-service @mount seccomp \
landlock_create_ruleset landlock_add_rule landlock_restrict_self
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK"""

_HIDDEN = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")


def user_unit(target: Target, drain_seconds: float) -> str:
    lines = ["WorkingDirectory=~", _setting("Environment", f"PATH={search_path()}")]
    return _unit(target, drain_seconds, [], lines, "default.target")


def system_unit(target: Target, drain_seconds: float, user: str, models: Path) -> str:
    """Of the home folders it sees Keryx's home, the cache of `models`, and Keryx's own code."""
    state = f"/var/lib/{target.unique_name}"
    code = {Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[2]}
    code |= {path.resolve() for path in code}
    if Path(sys.executable).is_symlink():  # uv reaches its Pythons through a link of its own.
        code.add((Path(sys.executable).parent / Path(sys.executable).readlink()).parents[1])
    hidden = sorted(str(path) for path in code if any(map(path.is_relative_to, _HIDDEN)))
    lines = [
        _setting("User", user, quoted=False),
        _setting("Environment", f"HOME={state}", f"HF_HOME={models}"),
        f"WorkingDirectory={state}",
        f"StateDirectory={target.unique_name}",
        "StateDirectoryMode=0700",
        "ProtectHome=tmpfs",
        _setting("BindPaths", str(target.home.root)),
        _setting("BindPaths", str(models)),
        *(_setting("BindReadOnlyPaths", path) for path in hidden),
        _HARDENING,
    ]
    network = ["Wants=network-online.target", "After=network-online.target"]
    return _unit(target, drain_seconds, network, lines, "multi-user.target")


def runs(text: str) -> tuple[str, str, str]:
    """The program, the KERYX_HOME and the profile that a unit names."""
    words: dict[str, list[str]] = {"ExecStart": [], "Environment": []}
    for key, value in re.findall(r"^(ExecStart|Environment)=(.+)$", text, re.MULTILINE):
        try:
            words[key] += shlex.split(value.replace("%%", "%"))
        except ValueError:
            continue
    command = words["ExecStart"] or [""]
    variables = dict(word.partition("=")[::2] for word in words["Environment"])
    flagged = dict(pairwise(command))
    return command[0], variables.get("KERYX_HOME", ""), flagged.get("--profile", "default")


def _unit(
    target: Target, drain_seconds: float, order: Iterable[str], rest: Iterable[str], wanted_by: str
) -> str:
    lines = [
        "# Written by `keryx gateway install`. Put your own changes in `systemctl edit`.",
        "[Unit]",
        f"Description=Keryx personal agent ({target.profile})",
        *order,
        "StartLimitIntervalSec=0",
        "\n[Service]",
        _setting("ExecStart", *target.command("gateway", "run")),
        _setting("Environment", f"KERYX_HOME={target.base.root}"),
        _KEEPING,
        f"TimeoutStopSec={round(drain_seconds) + STOP_MARGIN_SECONDS}",
        *rest,
        "\n[Install]",
        f"WantedBy={wanted_by}",
    ]
    return "\n".join(lines) + "\n"


def _setting(key: str, *words: str, quoted: bool = True) -> str:
    if odd := [word for word in words if not word.isprintable()]:
        raise KeryxError(f"A unit cannot hold {odd[0]!r}.", fix="Use a plainer path.")
    escaped = (re.sub(r'(["\\])', r"\\\1", word).replace("%", "%%") for word in words)
    return f"{key}=" + " ".join(f'"{word}"' if quoted else word for word in escaped)

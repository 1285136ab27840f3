"""Bubblewrap and Seatbelt, for systems without Landlock. They enforce, and observe nothing."""

import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from agent_core.confinement.supervisor.rules import HIDDEN, READ, WRITE, Rules

_STARTER = (sys.executable, "-IS", str(Path(__file__).with_name("start_bubblewrap.py")))


def bubblewrap(rules: Mapping[str, int], sockets: Sequence[str], *, confined: bool) -> list[str]:
    """A mount for each rule. A path that does not exist yet can have none."""
    root = ["--ro-bind", "/", "/", "--dev", "/dev"] if confined else ["--dev-bind", "/", "/"]
    root += ["--cap-drop", "ALL", "--cap-add", "CAP_DAC_OVERRIDE"] if os.getuid() == 0 else []
    if confined:
        root += ["--unshare-net", "--unshare-ipc", "--unshare-pid", "--proc", "/proc"]
        sockets = _listening_sockets()
    mounts, sealed = [], []
    for path, access in _mounts(rules, sockets):
        if access == HIDDEN and Path(path).is_dir():
            mounts.append((path, ["--tmpfs", path]))
            sealed.append((path, ["--remount-ro", path]))
        else:
            how = "--bind" if access == WRITE else "--ro-bind"
            mounts.append((path, [how, path if access else os.devnull, path]))
    return [*_STARTER, json.dumps([(None, root), *mounts, *sealed])]


def seatbelt(rules: Mapping[str, int], sockets: Sequence[str], *, confined: bool) -> list[str]:
    """A profile in which later lines win."""
    lines = ["(version 1)", "(allow default)"]
    for prefix, access in sorted(rules.items(), key=lambda rule: len(rule[0])):
        where = _matching(prefix)
        lines.append(f"({'allow' if access >= READ else 'deny'} file-read-data {where})")
        lines.append(f"({'allow' if access == WRITE else 'deny'} file-write* {where})")
        if access == HIDDEN:
            lines.append(f"(deny network-outbound {where})")
    lines += (f"(deny network-outbound {_matching(prefix)})" for prefix in sockets)
    if confined:
        lines += [
            '(allow file-read-data file-write-data (subpath "/dev/fd"))',
            "(deny network* appleevent-send lsopen job-creation signal)",
            "(allow signal (target same-sandbox))",
            '(deny mach-lookup (global-name-regex #"SecurityServer|securityd|nsurlsession|dnssd"))',
        ]
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(lines)]


def _mounts(rules: Mapping[str, int], sockets: Sequence[str]) -> list[tuple[str, int]]:
    """Outer ones first, and only those that change what their parent gives."""
    everything = Rules({**rules, **dict.fromkeys(sockets, HIDDEN)})
    paths = {path for prefix in everything.prefixes for path in _existing(prefix)}
    return [
        (path, everything.access(path))
        for path in sorted(paths, key=len)
        if not path.startswith(("/proc", "/dev", "/sys"))
        and everything.access(path) != everything.access(path.rpartition("/")[0])
    ]


def _existing(prefix: str) -> list[str]:
    folder, _, start = prefix.rpartition("/")
    found = Path(folder).glob(f"{start}*") if start else [Path(folder)]
    return [str(p) for p in found if folder and os.path.exists(p) and not p.is_symlink()]  # noqa: PTH110


def _listening_sockets() -> list[str]:
    """A read-only mount does not stop a connection."""
    rows = Path("/proc/net/unix").read_bytes().splitlines()[1:]
    names = (os.fsdecode(fields[7]) for row in rows if len(fields := row.split(None, 7)) == 8)
    return [f"{os.path.realpath(name)}/" for name in set(names) if name.startswith("/")] + ["/run/"]


def _matching(prefix: str) -> str:
    if prefix.endswith("/"):
        return f"(subpath {json.dumps(prefix.rstrip('/') or '/', ensure_ascii=False)})"
    return f"(regex {json.dumps('^' + re.escape(prefix), ensure_ascii=False)})"

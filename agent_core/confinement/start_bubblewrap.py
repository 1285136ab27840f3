"""A program that starts bubblewrap, which fails when a path that it should mount has just gone.

Its arguments are the options as JSON, then the command. It uses the standard library alone.
"""

import json
import os
import signal
import subprocess
import sys

_SETUP_FAILED = 1


def main(options: list[tuple[str | None, list[str]]], command: list[str]) -> int:
    """Each option comes with the path that it needs, if any."""
    while True:
        options = [(path, words) for path, words in options if _is_there(path)]
        code, ran = _run([word for _, words in options for word in words], command)
        if ran or code != _SETUP_FAILED or all(_is_there(path) for path, _ in options):
            return code if code >= 0 else 128 - code


def _is_there(path: str | None) -> bool:
    return path is None or os.path.lexists(path)


def _run(options: list[str], command: list[str]) -> tuple[int, bool]:
    """The exit code, and whether it is the command's."""
    status, report = os.pipe()
    os.set_inheritable(report, True)
    os.set_blocking(status, False)
    argv = ["bwrap", "--json-status-fd", str(report), *options, *command]
    code = subprocess.call(argv, close_fds=False)
    os.close(report)
    with os.fdopen(status, "rb") as said:
        return code, b'"exit-code"' in (said.read() or b"")


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(main(json.loads(sys.argv[1]), sys.argv[2:]))

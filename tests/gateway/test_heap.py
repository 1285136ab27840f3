import platform
import subprocess
import sys

import pytest

_PROGRAM = """
import psutil
from gateway.daemon.heap import trim
kept = [b"x" * (50_000 + n) for n in range(1000)][::37]
before = psutil.Process().memory_info().rss
trim()
print(before - psutil.Process().memory_info().rss)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc can be asked to.")
def test_memory_that_was_freed_between_live_blocks_is_handed_back():
    assert int(subprocess.check_output([sys.executable, "-c", _PROGRAM])) > 20_000_000

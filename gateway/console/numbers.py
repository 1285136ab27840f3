"""Numeric flags with their limits."""

import argparse
import re
from collections.abc import Callable
from typing import TypeVar

N = TypeVar("N", int, float)


def number_listed(text: str) -> int:
    """An id, as a listing shows it."""
    if not re.fullmatch(r"#?[1-9][0-9]{0,17}", text.strip()):
        raise argparse.ArgumentTypeError("give the number that the listing shows")
    return int(text.strip().lstrip("#"))


def between(kind: Callable[[str], N], least: N, most: N) -> Callable[[str], N]:
    def number(text: str) -> N:
        if not least <= (value := kind(text)) <= most:
            raise argparse.ArgumentTypeError(f"give a number from {least:,} to {most:,}")
        return value

    return number


count = between(int, 0, 10**9)
seconds = between(float, 0.0, 86_400.0)

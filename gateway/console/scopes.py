"""`--scope`: whose notes or skills a command works on."""

import argparse
import re

from config.errors import KeryxError
from memory.db.database import Reader
from memory.people.scopes import scope_exists
from memory.scopes import OWNER_SCOPE


def add_scope_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scope", type=_scope, default=OWNER_SCOPE, help="shared, person-N or room-N"
    )


async def existing_scope(db: Reader, scope: str) -> str:
    """What was stored under an unused number would go to whoever gets it next."""
    if not await scope_exists(db, scope):
        kind, _, number = scope.partition("-")
        raise KeryxError(f"There is no {kind} {number}.", fix="Check the number in --scope.")
    return scope


def _scope(text: str) -> str:
    if not re.fullmatch(r"owner|shared|(person|room)-[1-9][0-9]{0,17}", text):
        raise argparse.ArgumentTypeError("give owner, shared, person-N or room-N")
    return text

"""Whether anyone has used a home yet."""

import asyncio

from config.home import Home
from memory.db.database import Reader
from memory.scopes import OWNER_SCOPE


async def is_unused(db: Reader, home: Home) -> bool:
    """Settings, the doctor's checks and a stranger's pairing code are no use. All else is."""
    # Found from the schema, so that a feature's tables need no line here.
    tables = await db.all(
        "SELECT DISTINCT t.name FROM pragma_table_list AS t, pragma_table_info(t.name) AS c"
        " WHERE t.type = 'table' AND c.name IN ('scope', 'person') AND t.name != 'usage'"
    )
    queries = [
        *(f'SELECT 1 FROM "{table["name"]}"' for table in tables),
        "SELECT 1 FROM migrated",
        "SELECT 1 FROM outbox WHERE place NOT IN (SELECT place FROM pairings)",
    ]
    if await db.value(f"{' UNION ALL '.join(queries)} LIMIT 1"):
        return False
    files = home.scope(OWNER_SCOPE).parent.rglob("*")
    return not await asyncio.to_thread(lambda: any(f.is_file() and f.stat().st_size for f in files))

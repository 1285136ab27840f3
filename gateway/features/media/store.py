"""The store of what /voice chose, for each scope on each platform."""

from memory.db.database import Reader, Transaction


async def voice_mode(db: Reader, scope: str, platform: str) -> str:
    query = "SELECT mode FROM voice_modes WHERE scope = ? AND platform = ?"
    return await db.value(query, scope, platform) or "off"


async def save_voice_mode(tx: Transaction, scope: str, platform: str, mode: str) -> None:
    await tx.run("REPLACE INTO voice_modes VALUES (?, ?, ?)", scope, platform, mode)

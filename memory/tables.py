"""How the remaining tables are forgotten, erased and exported."""

from memory.db.database import Transaction
from memory.forget.personal_data import (
    NO_WORDS,
    ByScope,
    Export,
    Follows,
    Kept,
    NotPersonal,
    Personal,
    Tables,
)


async def disown_usage(tx: Transaction, person: int, scope: str) -> None:
    await tx.run("UPDATE usage SET person = NULL WHERE person = ?", person)


TABLES: Tables = {
    "migrations": NotPersonal("the names of the scripts that have run"),
    "cursors": Personal(
        forget=NO_WORDS,
        erase=Kept("how far each platform was read, and how to reach its chats"),
        exports=(),
    ),
    "usage": Personal(forget=NO_WORDS, erase=disown_usage, exports=()),
    "budget_changes": NotPersonal("limits for one day, by number"),
    "model_choices": Personal(forget=NO_WORDS, erase=ByScope(), exports=()),
    "voice_modes": Personal(forget=NO_WORDS, erase=ByScope(), exports=()),
    "feed_entries": Personal(
        forget=Kept("which items of a feed have been seen"), erase=ByScope(), exports=()
    ),
    "lessons": Personal(forget=NO_WORDS, erase=ByScope(), exports=()),
    "learning_progress": Personal(forget=NO_WORDS, erase=ByScope(), exports=()),
    "reactions": Personal(forget=NO_WORDS, erase=Follows("people"), exports=(Export.TRAJECTORIES,)),
    "training_consents": Personal(forget=NO_WORDS, erase=ByScope(), exports=()),
    "marks": Personal(
        forget=Kept("without its mark, a file that outside text wrote would be trusted"),
        erase=ByScope(),
        exports=(),
    ),
}

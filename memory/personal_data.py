"""How the tables of db/ and marks.py are forgotten, erased and exported."""

from memory.forget.declarations import (
    NO_WORDS,
    ByScope,
    Kept,
    NotPersonal,
    Personal,
    Tables,
)

TABLES: Tables = {
    "migrations": NotPersonal("the names of the scripts that have run"),
    "cursors": Personal(
        forget=NO_WORDS,
        erase=Kept("how far each platform was read, and how to reach its chats"),
        exports=(),
    ),
    "marks": Personal(
        forget=Kept("without its mark, a file that outside text wrote would be trusted"),
        erase=ByScope(),
        exports=(),
    ),
}

"""How imported conversations are forgotten, erased and exported."""

from memory.forget.declarations import ByScope, Export, Follows, Kept, Personal, Redact, Tables

TABLES: Tables = {
    "imported_conversations": Personal(
        forget=Redact("name"), erase=ByScope(), exports=(Export.SESSIONS,)
    ),
    "imported_entries": Personal(
        forget=Kept("a speaker's name and a message's id"),
        erase=Follows("entries"),
        exports=(Export.SESSIONS,),
    ),
}

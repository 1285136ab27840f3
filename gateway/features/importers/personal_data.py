"""How the records of imports are forgotten, erased and exported."""

from memory.forget.declarations import NotPersonal, Tables

TABLES: Tables = {
    "migrated": NotPersonal("digests of what was imported, so that a second run adds nothing back"),
}

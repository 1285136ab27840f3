"""How subagents are forgotten, erased and exported."""

from memory.forget.declarations import NO_WORDS, Follows, Personal, Tables

TABLES: Tables = {
    "subagents": Personal(forget=NO_WORDS, erase=Follows("conversations"), exports=()),
}

"""How lessons and reflection's progress are forgotten, erased and exported."""

from memory.forget.declarations import (
    NO_WORDS,
    ByScope,
    Personal,
    Tables,
)

TABLES: Tables = {
    "lessons": Personal(forget=NO_WORDS, erase=ByScope(), exports=()),
    "learning_progress": Personal(forget=NO_WORDS, erase=ByScope(), exports=()),
}

"""How voice modes are forgotten, erased and exported."""

from memory.forget.declarations import (
    NO_WORDS,
    ByScope,
    Personal,
    Tables,
)

TABLES: Tables = {
    "voice_modes": Personal(forget=NO_WORDS, erase=ByScope(), exports=()),
}

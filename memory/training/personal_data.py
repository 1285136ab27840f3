"""How reactions and consents are forgotten, erased and exported."""

from memory.forget.declarations import (
    NO_WORDS,
    ByScope,
    Export,
    Follows,
    Personal,
    Tables,
)

TABLES: Tables = {
    "reactions": Personal(forget=NO_WORDS, erase=Follows("people"), exports=(Export.TRAJECTORIES,)),
    "training_consents": Personal(forget=NO_WORDS, erase=ByScope(), exports=()),
}

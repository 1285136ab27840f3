"""How usage and changes to budgets are forgotten, erased and exported."""

from memory.forget.declarations import (
    NO_WORDS,
    NotPersonal,
    Personal,
    Tables,
)
from memory.usage.store import anonymise

TABLES: Tables = {
    "usage": Personal(forget=NO_WORDS, erase=anonymise, exports=()),
    "budget_changes": NotPersonal("limits for one day, by number"),
}

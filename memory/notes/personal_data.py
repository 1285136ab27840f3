"""How notes are forgotten, erased and exported."""

from memory.forget.declarations import (
    ByScope,
    DropRows,
    Elsewhere,
    Export,
    NotPersonal,
    Personal,
    Redact,
    Tables,
)

TABLES: Tables = {
    "notes": Personal(
        forget=Elsewhere("gateway/forgetting/plan.py"),
        erase=ByScope(),
        exports=(Export.PROFILE, Export.SYNC),
    ),
    "note_revisions": Personal(forget=Redact("reason"), erase=ByScope(), exports=()),
    "held": Personal(forget=DropRows("text"), erase=ByScope(), exports=()),
    "forgotten_revisions": NotPersonal("the numbers of revisions that are gone"),
}

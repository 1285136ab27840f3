"""How conversations are forgotten, erased and exported."""

from memory.forget.declarations import (
    ByScope,
    Elsewhere,
    Export,
    Follows,
    Kept,
    Personal,
    Redact,
    Tables,
)
from memory.journal.edits import delete_turns_elsewhere

TABLES: Tables = {
    "conversations": Personal(
        forget=Redact("title"), erase=ByScope(), exports=(Export.SESSIONS, Export.TRAJECTORIES)
    ),
    "entries": Personal(
        forget=Elsewhere("gateway/forgetting/plan.py"),
        erase=ByScope(also=delete_turns_elsewhere),
        exports=(Export.SESSIONS, Export.TRAJECTORIES),
    ),
    "working_directories": Personal(
        forget=Kept("a folder's path, like the folder itself"),
        erase=Follows("conversations"),
        exports=(),
    ),
}

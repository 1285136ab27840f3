"""How seen feed entries are forgotten, erased and exported."""

from memory.forget.declarations import (
    ByScope,
    Kept,
    Personal,
    Tables,
)

TABLES: Tables = {
    "feed_entries": Personal(
        forget=Kept("which items of a feed have been seen"), erase=ByScope(), exports=()
    ),
}

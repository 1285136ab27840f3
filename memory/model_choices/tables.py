"""How choices of models are forgotten, erased and exported."""

from memory.forget.personal_data import (
    NO_WORDS,
    ByScope,
    Personal,
    Tables,
)

TABLES: Tables = {
    "model_choices": Personal(forget=NO_WORDS, erase=ByScope(), exports=()),
}

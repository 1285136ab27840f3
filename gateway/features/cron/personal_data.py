"""How jobs and webhooks are forgotten, erased and exported."""

from memory.forget.declarations import NO_WORDS, ByScope, Elsewhere, Follows, Personal, Tables

TABLES: Tables = {
    "jobs": Personal(forget=Elsewhere("forgetting.py"), erase=ByScope(), exports=()),
    "job_runs": Personal(forget=Elsewhere("forgetting.py"), erase=ByScope(), exports=()),
    "webhooks": Personal(forget=NO_WORDS, erase=Follows("jobs"), exports=()),
    "webhook_receipts": Personal(forget=NO_WORDS, erase=Follows("webhooks"), exports=()),
}
